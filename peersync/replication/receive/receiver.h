#pragma once

#include <condition_variable>
#include <mutex>

#include "engine/api/fence.h"
#include "engine/store/local_store.h"
#include "peersync/gateway/gateway.h"
#include "peersync/replication/receive/offer_planner.h"
#include "peersync/replication/send/peer_link.h"

namespace xlfs {

// Stores what xlfs peers send. Thread-safe.
//
// An OfferPlanner plans each entry of an offer, and the receiver commits the plans together. Large
// parts arrive first, and stay in WaitingParts until their version does. Notices go to
// InboundLists, from which PeerPast shows a peer's cuts. An offer is refused unless both sites are
// in the same term. After a promotion the Judge decides which older changes are stranded, and on
// each other site the Rewinder applies that.
class Receiver {
 public:
  // The references must outlive the receiver.
  struct Wiring {
    LinkEnvironment& site;
    Fence& fence;
    InboundLists& inbound;
    PeerPast& past;
    CheckpointKeeper& checkpoints;
    // Gives null for a site that is not a peer.
    std::function<std::shared_ptr<PeerLink>(const Uuid&)> find_link;
  };
  explicit Receiver(Wiring wiring) : wiring_(std::move(wiring)) {}

  void add_routes(Gateway& gateway);
  // Lets go of parts that no peer has mentioned for this long.
  void drop_waiting(std::chrono::seconds age) { waiting_.drop_older_than(age); }
  Tally received();

 private:
  Result<http::Response> receive_versions(const Call& call);
  Result<http::Response> receive_part(Call& call);
  Result<http::Response> receive_notice(const Call& call);
  Result<http::Response> receive_questions(const Call& call);

  // Fails unless the caller is a peer that knows this site's term. Hold Terms::keep().
  Result<OfferPlanner> planner_for(const Call& call, const Uuid& sender);
  // Waits a moment for the versions of a proposed cut, and gives whether they are all here.
  bool await_versions(const wire::Proposal& proposal);
  Result<void> commit(std::span<const wire::Entry> entries, std::span<const EntryPlan> plans);

  const Wiring wiring_;
  LinkEnvironment& site_ = wiring_.site;
  LocalStore& store_ = site_.store;
  WaitingParts waiting_;
  // Taken before the mutex of `waiting_`.
  std::mutex mutex_;
  Tally received_;
  // Signalled when `received_` has grown.
  std::condition_variable has_received_;
};

}  // namespace xlfs
