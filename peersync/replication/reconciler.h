#pragma once

#include <atomic>

#include "peersync/replication/receipts.h"
#include "peersync/replication/transport.h"

namespace xlfs {

// What a reconciliation works with.
struct PeerContext {
  LocalStore& store;
  const Clock& clock;
  const Logger& logger;
  PeerClient& client;
  Receipts& receipts;
  std::atomic<uint64_t>& sent_count;
  // Whether work that was set aside still needs this key's bytes, or anything in this bucket.
  std::function<bool(const Place&)> is_needed;
};

struct Reconciliation {
  // One for each Work.
  std::vector<Verdict> verdicts;
  // A version was replaced before it could be sent, so the peer holds the state that `works`
  // describe only when it has the later batches too.
  bool superseded = false;
};

// Brings a peer up to date on some places: buckets that exist, then owed versions oldest first,
// then removed versions, then removed buckets. No two calls may share a place.
Reconciliation reconcile(const PeerContext& peer, std::span<const Work> works, bool is_xlfs,
                         Pace pace);

}  // namespace xlfs
