#pragma once

#include "peersync/gateway/gateway.h"
#include "peersync/replication/send/peer_link.h"

namespace xlfs {

// What sites ask each other when one of them starts, or is made active. Thread-safe.
class RoleChanges {
 public:
  // `site` must outlive this object.
  RoleChanges(LinkEnvironment& site, std::function<Links()> links)
      : site_(site), links_(std::move(links)) {}

  void add_routes(Gateway& gateway);

  // These do the work of Replicator's functions of the same names.
  void ask_for_term();
  Result<Activation> activate(bool takes_over, const Cancelled& cancelled);

 private:
  Result<SiteStanding> exchange_standings(PeerLink& link);
  // Gives the peers that answer. With `insists_on_passive`, a peer that was passive is asked again
  // until the time is up.
  std::vector<std::pair<std::shared_ptr<PeerLink>, SiteStanding>> survey(bool insists_on_passive);
  Result<void> finish_rewinding(const Cancelled& cancelled);
  void store_accepted_changes();
  // Makes the peer turn passive, and waits until every change that it took has arrived here.
  Result<void> take_over_from(PeerLink& link, const Cancelled& cancelled);
  Result<std::shared_ptr<PeerLink>> link_of_caller(const Call& call);
  Result<http::Response> tell_standing(const Call& call);
  Result<http::Response> hand_over(const Call& call);

  LinkEnvironment& site_;
  const std::function<Links()> links_;
  // Held through an activation.
  std::mutex mutex_;
};

}  // namespace xlfs
