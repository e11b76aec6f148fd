#pragma once

#include <future>
#include <list>
#include <mutex>
#include <set>

#include "engine/read/bucket_table.h"
#include "engine/read/listing.h"

namespace xlfs {

// Implements child_names() and child(). Whoever lists a directory usually asks for its children
// next. So if a directory is not in the kernel's cache, its children are read together. They are
// kept for a moment, or until any key below the directory changes. Thread-safe.
class ChildReader {
 public:
  explicit ChildReader(KeyReader& reader) : reader_(reader) {}

  Result<std::vector<std::string>> names(const Bucket& bucket, std::string_view prefix);
  Result<Child> child(const Bucket& bucket, std::string_view prefix, std::string_view name,
                      const std::optional<Moment>& at);

 private:
  struct Listing {
    // Bucket::trash, which tells a bucket from an earlier one of the same name.
    Uuid bucket;
    // An object path and a '/'.
    std::string directory;
    uint64_t ticket = 0;

    std::shared_future<void> ended;
    // The rest are guarded by mutex_.
    SteadyTime used_at;
    // These two are absent until the directory is read, and stay so if that fails or it is too
    // large. `names` serves only one more caller, so that repeated listings still go to the drives.
    std::optional<DirectoryCache::Items> names;
    std::optional<std::set<std::string, std::less<>>> with_marker;
    // The children that were read ahead. Each is removed when it is first asked for.
    std::map<std::string, KeyReader::Name, std::less<>> children;
  };

  // Needs mutex_. Null unless there is a listing of the directory that is still valid.
  std::shared_ptr<Listing> find(const Bucket& bucket, std::string_view directory);
  Result<DirectoryCache::Items> fill(Listing& listing, std::string_view prefix);
  bool is_cold(const std::string& directory, std::span<const DirectoryCache::Item> names);

  KeyReader& reader_;
  std::mutex mutex_;
  // Newest first.
  std::list<std::shared_ptr<Listing>> listings_;
};

}  // namespace xlfs
