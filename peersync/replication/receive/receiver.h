#pragma once

#include <condition_variable>
#include <mutex>

#include "engine/api/fence.h"
#include "engine/store/local_store.h"
#include "peersync/gateway/gateway.h"
#include "peersync/replication/receive/checkpoint_keeper.h"
#include "peersync/replication/receive/inbound_lists.h"
#include "peersync/replication/receive/judge.h"
#include "peersync/replication/receive/peer_past.h"
#include "peersync/replication/send/peer_link.h"
#include "peersync/replication/wire/history_cache.h"
#include "peersync/replication/wire/wire.h"

namespace xlfs {

// Stores what xlfs peers send. Thread-safe.
//
// The receiver plans each entry of an offer against the key's history, and commits the plans
// together. An entry that is here already changes nothing, so offers can be repeated. Large parts
// arrive first, and wait for their version. Notices go to InboundLists, from which PeerPast shows a
// peer's cuts. An offer is refused unless both sites are in the same term. After a promotion the
// Judge decides which older changes are stranded, and on each other site the Rewinder applies that.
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
  void drop_waiting(std::chrono::seconds age);
  Tally received();

 private:
  using Parts = std::map<PartId, PartPtr>;

  // The state that the entries of one offer share.
  struct Round {
    HistoryCache histories;
    Parts known;
    // The versions that this offer is to add, and whether each is encrypted. A later entry may be a
    // patch to one.
    std::map<std::pair<Place, ContentId>, bool> planned;
    SiteStanding own;
    // Set if this site is the judge of its term.
    std::optional<Judge> judge;
    // Neither the sender nor this site opened the term, and the site that did is a peer.
    bool is_opener_third_site = false;
  };
  // What to commit for one entry.
  struct Plan {
    std::vector<Operation> operations;
    // Whether this site's other peers must be sent the change too.
    bool is_passed_on = false;
    bool replaces_damage = false;
    bool adds_checkpoint = false;
  };
  struct Waiting {
    PartPtr part;
    SteadyTime used_at;
  };

  Result<http::Response> receive_versions(const Call& call);
  Result<http::Response> receive_part(Call& call);
  Result<http::Response> receive_notice(const Call& call);

  Result<http::Response> receive_questions(const Call& call);
  // Fails unless the caller is a peer that knows this site's term. Hold Terms::keep().
  Result<Round> begin_round(const Call& call, const Uuid& sender);
  bool is_bound_by_term(const wire::Entry& entry, const Round& round) const;
  // The plan has no operations if there is nothing to commit; `answer` then says why.
  Result<Plan> plan(wire::Entry& entry, Round& round, wire::Answer& answer);
  Result<Plan> plan_removal(const wire::Entry& entry, std::span<const ObjectVersion> history,
                            Round& round);
  Result<Plan> plan_version(wire::Entry& entry, Round& round, wire::Answer& answer, Plan plan);
  void find_parts(const wire::Entry& entry, HistoryCache& histories, Parts& known);
  // Makes sure that the store will find the bases of the entry's patch. False if one is missing.
  bool find_bases(wire::Entry& entry, bool encrypts, Round& round);
  // Waits a moment for the versions of a proposed cut, and gives whether they are all here.
  bool await_versions(const wire::Proposal& proposal);
  Result<void> commit(std::span<const wire::Entry> entries, std::span<const Plan> plans);
  PartPtr waiting_part(const PartId& id);
  Result<void> keep_waiting(const PartPtr& part);

  const Wiring wiring_;
  LinkEnvironment& site_ = wiring_.site;
  LocalStore& store_ = site_.store;
  std::mutex mutex_;
  Tally received_;
  // Signalled when `received_` has grown.
  std::condition_variable has_received_;
  // Parts of versions that are still arriving.
  std::map<PartId, Waiting> waiting_;
};

}  // namespace xlfs
