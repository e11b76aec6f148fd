#pragma once

#include "engine/store/local_store.h"
#include "peersync/replication/wire/work.h"

namespace xlfs {

// Caches the histories of keys, so that a pass over many changes reads a busy key only once. It
// keeps the longest few and never rereads them, so it must not outlive the pass. Not thread-safe.
class HistoryCache {
 public:
  using Entries = std::shared_ptr<const std::vector<ObjectVersion>>;

  explicit HistoryCache(LocalStore& store) : store_(store) {}

  // Gives what LocalStore::entries() does.
  Result<Entries> of(const Place& place);

 private:
  LocalStore& store_;
  std::map<Place, Entries> kept_;
};

}  // namespace xlfs
