#pragma once

#include "peersync/replication/wire/history_cache.h"
#include "peersync/replication/wire/owed.h"

namespace xlfs {

// Whether this store shows the effect of a change that another site made. That cannot be told for a
// change to the identities, which therefore counts as not arrived.
Result<bool> has_arrived(LocalStore& store, HistoryCache& histories, const OwedChange& name);

// Tells which changes of a list were undone or replaced by later ones, and so will never be sent.
class Supersessions {
 public:
  // Call note() for every change, in order, before the first call of is_superseded().
  void note(const OwedChange& name);
  bool is_superseded(const OwedChange& name) const;

 private:
  std::set<VersionId> removed_;
  std::map<std::string, BatchId, std::less<>> removed_buckets_;
  // For each version that is changed in place, the last batch that changed it.
  std::map<std::pair<Place, VersionId>, BatchId> rewritten_;
};

}  // namespace xlfs
