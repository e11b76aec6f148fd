#include "peersync/replication/group_health.h"

#include <algorithm>

#include "engine/base/time_format.h"

namespace xlfs {
namespace {

// Many times the period of a heartbeat.
constexpr std::chrono::seconds kLongestSilence(30);

void add_outbound(GroupHealth& health, const PeerStatus& peer) {
  if (!peer.online || peer.failed_count > 0 || !peer.last_error.empty()) {
    health.problems.push_back(concat("peer ", peer.name,
                                     peer.online ? " has failures" : " is offline",
                                     peer.last_error.empty() ? "" : ": ", peer.last_error,
                                     peer.parked_count > 0 ? "; see `xlfs parked`" : ""));
  }
  if (peer.is_first_copy && !peer.caught_up) {
    health.warnings.push_back(concat("the first copy to ", peer.name,
                                     " is not complete, so it cannot take this site's place yet"));
  }
}

void add_inbound(GroupHealth& health, const InboundSource& source, const PeerStatus& peer,
                 TermId term, Timestamp now) {
  if (!peer.is_xlfs) return;
  if (source.is_first_copy) {
    health.is_catching_up = true;
    health.warnings.push_back(
        concat("the first copy from ", source.name, " is not complete, so files are missing here"));
  }
  if (source.parked_count > 0) {
    health.problems.push_back(concat(source.name, " has changes that this site does not take: ",
                                     printable(source.parked_cause), "; see `xlfs parked` there"));
  } else if (source.watermark && source.watermark->term >= term &&
             !source.watermark->exceptions.empty()) {
    health.problems.push_back(concat("the last cut of ", source.name, " lacks ",
                                     printable(source.watermark->exceptions[0].path),
                                     "; see `xlfs parked` there"));
  }
  const Timestamp heard = std::max(source.last_heard.value_or(Timestamp()), peer.measured_since);
  if (peer.online && now - heard > kLongestSilence) {
    health.problems.push_back(concat("nothing has arrived from ", source.name, " since ",
                                     format_rfc3339(heard), "; see `xlfs status` there"));
  }
}

}  // namespace

GroupHealth group_health(Replicator& replicator, std::span<const PeerStatus> peers, bool listens,
                         Timestamp now) {
  GroupHealth health;
  const SiteStanding own = replicator.standing();
  const std::vector<InboundSource> sources = replicator.sources();
  for (const PeerStatus& peer : peers) {
    add_outbound(health, peer);
    for (const InboundSource& source : sources) {
      if (source.id == peer.deployment_id && listens)
        add_inbound(health, source, peer, own.term, now);
    }
  }
  if (!peers.empty() && !listens) {
    health.problems.emplace_back("peers cannot send to this site; start it with listen=HOST:PORT");
  }
  if (own.is_passive && std::ranges::all_of(peers, &PeerStatus::is_passive)) {
    (peers.empty() ? health.warnings : health.problems)
        .emplace_back(
            "every site is passive, so none takes writes; run `xlfs role SITE active` on one");
  }
  if (own.is_rewinding) {
    health.is_catching_up = true;
    health.warnings.emplace_back(
        "another site has been promoted, and this one is rewinding to its state");
    if (const std::string error = replicator.rewind_error(); !error.empty())
      health.problems.push_back(concat("cannot rewind: ", printable(error)));
  }
  return health;
}

}  // namespace xlfs
