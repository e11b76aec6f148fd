#pragma once

#include "peersync/replication/send/link_context.h"

namespace xlfs {

struct Reconciliation {
  // One for each Work.
  std::vector<Verdict> verdicts;
  // A version was replaced before it could be sent, so the peer holds the state that `works`
  // describe only when it has the later batches too.
  bool superseded = false;
};

// Brings a peer up to date on some places. It sends the buckets that exist, then owed versions
// oldest first, then removals of versions, then removals of buckets. Concurrent calls must not
// share a place.
Reconciliation reconcile(LinkContext& link, std::span<const Work> works, Pace pace);

}  // namespace xlfs
