#pragma once

#include "engine/store/local_store.h"
#include "peersync/replication/wire/work.h"

namespace xlfs {

// Spares a pass over many changes from reading a busy key's whole history for each of them. It
// keeps the longest few and never rereads them, so it must not outlive the pass. Not thread-safe.
class HistoryCache {
 public:
  using Entries = std::shared_ptr<const std::vector<ObjectVersion>>;

  explicit HistoryCache(LocalStore& store) : store_(store) {}

  // As LocalStore::entries.
  Result<Entries> of(const Place& place);

 private:
  LocalStore& store_;
  std::map<Place, Entries> kept_;
};

}  // namespace xlfs
