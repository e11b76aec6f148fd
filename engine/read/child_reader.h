#pragma once

#include <future>
#include <list>
#include <mutex>
#include <set>

#include "engine/read/bucket_table.h"
#include "engine/read/listing.h"

namespace xlfs {

// StoreHistory's child_names() and child(). Whoever lists a directory asks for its children next.
// So those of a directory that is not in the kernel's cache are read together, and kept for a
// moment, or until any key below it changes. Thread-safe.
class ChildReader {
 public:
  explicit ChildReader(KeyReader& reader) : reader_(reader) {}

  Result<std::vector<std::string>> names(const Bucket& bucket, std::string_view prefix);
  Result<Child> child(const Bucket& bucket, std::string_view prefix, std::string_view name,
                      const std::optional<Moment>& at);

 private:
  struct Listing {
    // Tells a bucket from an earlier one of its name.
    Uuid bucket;
    // An object path and a '/'.
    std::string directory;
    uint64_t ticket = 0;

    std::shared_future<void> ended;
    // The rest are guarded by mutex_.
    SteadyTime used_at;
    // Both are absent until they are read, and for good if that failed or they are too many.
    // The names serve one more caller, so that repeated listings still go to the drives.
    std::optional<DirectoryCache::Items> names;
    std::optional<std::set<std::string, std::less<>>> with_marker;
    // Each is given once.
    std::map<std::string, KeyReader::Name, std::less<>> children;
  };

  // Needs mutex_. Null if there is none that still holds.
  std::shared_ptr<Listing> find(const Bucket& bucket, std::string_view directory);
  Result<DirectoryCache::Items> fill(Listing& listing, std::string_view prefix);
  bool is_cold(const std::string& directory, std::span<const DirectoryCache::Item> names);

  KeyReader& reader_;
  std::mutex mutex_;
  // Newest first.
  std::list<std::shared_ptr<Listing>> listings_;
};

}  // namespace xlfs
