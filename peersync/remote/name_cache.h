#pragma once

#include "engine/base/lru_map.h"
#include "peersync/remote/client_cache.h"
#include "peersync/remote/known_directory.h"

namespace xlfs::remote {

// Answers which keys exist, and with what attributes, from answers of the store's that are no older
// than the freshness time. One listing usually serves a whole directory. Thread-safe.
//
// Every object that it gives has its fields, and null means that there is none.
class NameCache {
 public:
  struct DirectoryFacts {
    bool exists = false;
    ObjectPtr marker;
  };

  // The lister and cache must outlive it.
  NameCache(Lister& lister, ClientCache& cache, std::chrono::milliseconds freshness)
      : lister_(lister), cache_(cache), freshness_(freshness) {}
  ~NameCache();

  Result<ObjectPtr> object(std::string_view bucket, std::string_view key);
  // `prefix` ends in '/'.
  Result<DirectoryFacts> directory(std::string_view bucket, std::string_view prefix);
  // The names below `prefix`, spelt as in a Listing and unsorted. Some may be gone or repeated.
  Result<std::vector<std::string>> names(std::string_view bucket, std::string_view prefix);

  // Asks the store now.
  Result<ObjectPtr> head(std::string_view bucket, std::string_view key);
  // Does not ask the store, so the object may be long gone, or lack its fields.
  ObjectPtr last_known(std::string_view bucket, std::string_view key);

  // Notes what a request sent at `asked` found. For a write, pass the time of its answer.
  void learn(std::string_view bucket, std::string_view key, const ObjectPtr& object,
             SteadyTime asked);
  void note_removed(std::string_view bucket, std::string_view key);
  // Forgets what is known of a key that a failed write may or may not have changed.
  void doubt(std::string_view bucket, std::string_view key);
  // The same for every key with this prefix, which ends in '/'.
  void doubt_all(std::string_view bucket, std::string_view prefix);

 private:
  struct Directory;
  // A directory is not evicted while a caller holds a pointer to it.
  using DirectoryPtr = std::shared_ptr<Directory>;

  SteadyTime oldest_fresh() const { return steady_now() - freshness_; }
  Result<void> list_page(Directory& directory, const Lister::Page& page);
  // False if the listing must be asked for again.
  bool merge_listing(Directory& directory, const Listing& listing, std::string first,
                     SteadyTime asked);

  // Call these with mutex_ held.
  DirectoryPtr directory_at(std::string_view bucket, std::string_view prefix);
  std::optional<Lister::Page> page_for(Directory& directory, std::string_view name);
  void note_ancestors(std::string_view bucket, std::string_view key, AnswerTimes seen);
  void doubt_ancestors(std::string_view bucket, std::string_view prefix);
  bool is_behind_a_file(std::string_view bucket, std::string_view prefix);
  void recount(Directory& directory);
  void save(const Directory& directory);

  Lister& lister_;
  ClientCache& cache_;
  const std::chrono::milliseconds freshness_;

  std::mutex mutex_;
  // By "BUCKET/PREFIX".
  LruMap<DirectoryPtr> directories_;
  size_t entry_count_ = 0;
};

}  // namespace xlfs::remote
