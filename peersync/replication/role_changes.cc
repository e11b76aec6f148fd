#include "peersync/replication/role_changes.h"

#include <future>

#include "peersync/replication/wire/pairing.h"
#include "peersync/replication/wire/wire.h"

namespace xlfs {
namespace {

constexpr std::string_view kStandingPath = "/minio/xlfs/peer/v2/standing";
constexpr std::string_view kHandOverPath = "/minio/xlfs/peer/v2/hand-over";
// A peer that has not answered by then is away.
constexpr auto kAnswerPatience = 3s;
constexpr auto kAskAgainAfter = 50ms;
// How long to wait for a link that is still being made, as when a site has just started.
constexpr auto kLinkPatience = 10s;

Result<SiteStanding> standing_in(std::string_view message) {
  Decoder in(message);
  const SiteStanding standing = take_standing(in);
  XLFS_TRY(wire::check_end(in));
  return standing;
}

std::string message_of(const SiteStanding& standing) {
  Encoder out;
  put_standing(out, standing);
  return out.take();
}

Error given_up() {
  return Error(ErrorCode::kUnavailable, "the change of role was interrupted");
}

}  // namespace

void RoleChanges::add_routes(Gateway& gateway) {
  add_peer_route(gateway, "POST", kStandingPath,
                 [this](Call& call) { return tell_standing(call); });
  add_peer_route(gateway, "POST", kHandOverPath, [this](Call& call) { return hand_over(call); });
}

Result<std::shared_ptr<PeerLink>> RoleChanges::link_of_caller(const Call& call) {
  const Uuid caller = XLFS_TRY(sealer_of(call));
  for (const auto& link : links_()) {
    if (link->id() == caller) return link;
  }
  return Error(ErrorCode::kAccessDenied, "the caller is not a peer of this site");
}

Result<http::Response> RoleChanges::tell_standing(const Call& call) {
  XLFS_TRY(
      XLFS_TRY(link_of_caller(call))->presence().note_standing(XLFS_TRY(standing_in(call.body))));
  return http::Response{.body = message_of(site_.terms.standing())};
}

// The reply is empty once the caller has everything. Until then it is "sending" or "offline".
Result<http::Response> RoleChanges::hand_over(const Call& call) {
  const auto link = XLFS_TRY(link_of_caller(call));
  if (const std::vector<ParkedChange> parked = link->parked(); !parked.empty()) {
    return Error(ErrorCode::kPreconditionFailed, "it has parked changes, such as ", parked[0].cause,
                 "; see `xlfs parked` there");
  }
  if (!site_.terms.standing().is_passive) {
    site_.logger.warn("the peer ", link->context().peer.name,
                      " is taking over, so this site is now passive");
    XLFS_TRY(site_.terms.step_down());
  }
  // A site that is rewinding has only stranded changes to hand over.
  if (site_.terms.standing().is_rewinding) return http::Response();
  if (site_.cuts.refresh().oldest_unsettled) site_.cuts.ask_for_cut();
  const CutTracker::View cuts = site_.cuts.refresh();
  if (cuts.oldest_unsettled && cuts.latest && !cuts.latest->exceptions.empty()) {
    return Error(ErrorCode::kPreconditionFailed, "it has parked changes; see `xlfs parked` there");
  }
  link->sender().wake();
  return http::Response{.body = link->has_everything(cuts) ? ""
                                : link->context().online   ? "sending"
                                                           : "offline"};
}

Result<SiteStanding> RoleChanges::exchange_standings(PeerLink& link) {
  PeerClient& client = *link.context().client;
  const auto reply = XLFS_TRY(client.call(
      {.method = "POST",
       .path = std::string(kStandingPath),
       .body = message_of(site_.terms.standing()),
       .connect_timeout = kAnswerPatience,
       .cancelled = [end = steady_now() + kAnswerPatience] { return steady_now() > end; }}));
  const SiteStanding theirs = XLFS_TRY(standing_in(reply.body));
  XLFS_TRY(link.presence().note_standing(theirs));
  return theirs;
}

std::vector<std::pair<std::shared_ptr<PeerLink>, SiteStanding>> RoleChanges::survey(
    bool insists_on_passive) {
  const auto end = steady_now() + kAnswerPatience;
  const auto ask = [&](const std::shared_ptr<PeerLink>& link) -> Result<SiteStanding> {
    LinkContext& context = link->context();
    std::unique_lock lock(context.mutex);
    const bool insists =
        insists_on_passive && context.progress.standing && context.progress.standing->is_passive;
    lock.unlock();
    if (!context.is_xlfs && (insists_on_passive || !link->presence().greet()))
      return Error(ErrorCode::kUnavailable, "");
    // MinIO has no role, and so is always active.
    if (!context.is_xlfs) return SiteStanding();
    for (;; std::this_thread::sleep_for(kAskAgainAfter)) {
      auto theirs = exchange_standings(*link);
      if (theirs || !insists || steady_now() > end) return theirs;
    }
  };
  const Links links = links_();
  std::vector<std::future<Result<SiteStanding>>> answers;
  for (const auto& link : links)
    answers.push_back(std::async(std::launch::async | std::launch::deferred, ask, link));
  std::vector<std::pair<std::shared_ptr<PeerLink>, SiteStanding>> present;
  for (size_t i = 0; i < links.size(); ++i) {
    if (const auto answer = answers[i].get()) present.emplace_back(links[i], *answer);
  }
  return present;
}

void RoleChanges::ask_for_term() {
  if (!site_.terms.standing().is_passive) survey(true);
}

Result<void> RoleChanges::finish_rewinding(const Cancelled& cancelled) {
  const auto end = steady_now() + kLinkPatience;
  for (; site_.terms.standing().is_rewinding; std::this_thread::sleep_for(kAskAgainAfter)) {
    if (cancelled && cancelled()) return given_up();
    if (steady_now() > end) {
      return Error(ErrorCode::kBusy,
                   "this site is still rewinding to the promoted one; try again when `xlfs status` "
                   "no longer says so");
    }
  }
  return {};
}

// Settles the mount before the term changes. A change carries the term in which it is stored, and
// that must be the term in which it was made.
void RoleChanges::store_accepted_changes() {
  const Timestamp now = site_.clock.now();
  const auto end = steady_now() + kLinkPatience;
  for (; steady_now() < end; std::this_thread::sleep_for(kAskAgainAfter)) {
    const CutTracker::View cuts = site_.cuts.refresh();
    if (!cuts.oldest_unsettled || (cuts.latest && cuts.latest->at >= now)) return;
    site_.cuts.ask_for_cut();
  }
}

Result<void> RoleChanges::take_over_from(PeerLink& link, const Cancelled& cancelled) {
  for (auto moved_at = steady_now();; std::this_thread::sleep_for(kAskAgainAfter)) {
    const auto reply = XLFS_TRY(link.context().client->call(
        {.method = "POST", .path = std::string(kHandOverPath), .cancelled = cancelled}));
    if (reply.body.empty()) return {};
    if (cancelled && cancelled()) return given_up();
    if (reply.body != "offline") moved_at = steady_now();
    if (steady_now() > moved_at + kLinkPatience)
      return Error(ErrorCode::kUnavailable, "it cannot reach this site");
  }
}

Result<Activation> RoleChanges::activate(bool takes_over, const Cancelled& cancelled) {
  const std::lock_guard lock(mutex_);
  if (!takes_over && !site_.terms.standing().is_passive) return Activation();
  const Links links = links_();
  const auto present = survey(false);
  store_accepted_changes();
  Activation activation;
  bool has_active_peer = false;
  for (const auto& link : links) {
    const auto found =
        std::ranges::find_if(present, [&](const auto& one) { return one.first == link; });
    if (found == present.end()) {
      activation.away.push_back(link->context().peer.name);
      continue;
    }
    if (takes_over && !link->context().is_xlfs) {
      return Error(ErrorCode::kUnsupported, link->context().peer.name,
                   " runs MinIO, which cannot be made passive; "
                   "stop its writers, and leave out --take-over");
    }
    has_active_peer = has_active_peer || (!found->second.is_passive && link->context().is_xlfs);
    if (link->id() == site_.terms.standing().opener) XLFS_TRY(finish_rewinding(cancelled));
  }
  // A peer that is away may run xlfs, whatever it ran when it was last seen.
  const bool has_xlfs_peer =
      !activation.away.empty() ||
      std::ranges::any_of(links, [](const auto& link) { return link->context().is_xlfs.load(); });
  if ((has_active_peer && !takes_over) ||
      (!has_xlfs_peer && !site_.terms.standing().is_rewinding)) {
    XLFS_TRY(site_.terms.share());
  } else {
    for (const auto& [link, theirs] : present) {
      const std::string& name = link->context().peer.name;
      const Result<void> taken =
          link->context().is_xlfs ? take_over_from(*link, cancelled) : Result<void>();
      if (taken) continue;
      // Without --take-over, the operator has asked for a promotion whatever it strands.
      if (takes_over || (cancelled && cancelled())) {
        const std::string why = concat("cannot take over from ", name, ": ", taken.error().message);
        return Error(taken.error().code, why,
                     ". It may be passive by now; `xlfs role SITE active` there undoes that");
      }
      activation.away.push_back(name);
    }
    XLFS_TRY(site_.terms.open());
    activation.has_opened_term = true;
    for (const auto& link : links) link->offer_older_terms();
  }
  // Tell the peers that answered now, so that they know of the change when the command returns.
  for (const auto& [link, theirs] : present) {
    if (link->context().is_xlfs) std::ignore = exchange_standings(*link);
  }
  for (const auto& link : links) link->announce();
  return activation;
}

}  // namespace xlfs
