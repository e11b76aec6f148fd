#pragma once

#include "peersync/replication/receive/checkpoint_keeper.h"
#include "peersync/replication/receive/judge.h"
#include "peersync/replication/receive/peer_past.h"
#include "peersync/replication/receive/waiting_parts.h"
#include "peersync/replication/send/link_context.h"
#include "peersync/replication/wire/history_cache.h"

namespace xlfs {

// What to commit for one entry of an offer.
struct EntryPlan {
  std::vector<Operation> operations;
  // Whether this site's other peers must be sent the change too.
  bool is_passed_on = false;
  bool replaces_damage = false;
  bool adds_checkpoint = false;
};

// Decides what each entry of one offer does to this site, from the history of its key. An entry
// that is here already does nothing, so offers can be repeated. Not thread-safe.
class OfferPlanner {
 public:
  // What this site is in the term in which the offer was made.
  struct Position {
    SiteStanding own;
    // Set if this site is the judge of that term.
    std::optional<Judge> judge;
    // Neither the sender nor this site opened the term, and the site that did is a peer.
    bool is_opener_third_site = false;
  };

  // The references must outlive the planner.
  OfferPlanner(LinkEnvironment& site, PeerPast& past, CheckpointKeeper& checkpoints,
               WaitingParts& waiting, Position position)
      : site_(site),
        past_(past),
        checkpoints_(checkpoints),
        waiting_(waiting),
        own_(position.own),
        judge_(std::move(position.judge)),
        is_opener_third_site_(position.is_opener_third_site) {}

  // The plan has no operations if there is nothing to commit; `answer` then says why.
  Result<EntryPlan> plan(wire::Entry& entry, wire::Answer& answer);

  bool is_judge() const { return judge_.has_value(); }
  // Answers a site that rewinds, as Judge::judge() does. This site must be the judge.
  Result<wire::Answer::Kind> verdict_on(const wire::Entry& entry,
                                        std::vector<Operation>& corrections);

 private:
  bool is_bound_by_term(const wire::Entry& entry) const;
  Result<EntryPlan> plan_removal(const wire::Entry& entry, std::span<const ObjectVersion> history);
  Result<EntryPlan> plan_version(wire::Entry& entry, wire::Answer& answer, EntryPlan plan);
  // Adds to `known_` those of the entry's parts that this site has.
  void find_parts(const wire::Entry& entry);
  // Makes sure that the store will find the bases of the entry's patch. False if one is missing.
  bool find_bases(wire::Entry& entry, bool encrypts);

  LinkEnvironment& site_;
  LocalStore& store_ = site_.store;
  PeerPast& past_;
  CheckpointKeeper& checkpoints_;
  WaitingParts& waiting_;
  const SiteStanding own_;
  std::optional<Judge> judge_;
  const bool is_opener_third_site_;
  HistoryCache histories_{store_};
  std::map<PartId, PartPtr> known_;
  // The versions that this offer is to add, and whether each is encrypted. A later entry may be a
  // patch to one.
  std::map<std::pair<Place, ContentId>, bool> planned_;
};

}  // namespace xlfs
