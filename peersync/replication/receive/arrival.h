#pragma once

#include "peersync/replication/wire/history_cache.h"
#include "peersync/replication/wire/owed.h"

namespace xlfs {

// Whether this store shows the effect of a change that another site made. A change to the
// identities cannot be told, and counts as lacking.
Result<bool> has_arrived(LocalStore& store, HistoryCache& histories, const OwedChange& name);

// Tells which changes of a list were undone or replaced by later ones, and so will never be sent.
class Supersessions {
 public:
  // Every change must be shown, in order, before the first question.
  void note(const OwedChange& name);
  bool is_superseded(const OwedChange& name) const;

 private:
  std::set<VersionId> removed_;
  std::map<std::string, BatchId, std::less<>> removed_buckets_;
  // For what is changed in place: the last batch that did so.
  std::map<std::pair<Place, VersionId>, BatchId> rewritten_;
};

}  // namespace xlfs
