#include "peersync/replication/send/presence.h"

#include <algorithm>

namespace xlfs {
namespace {

using std::chrono::nanoseconds;

// The reading with the shortest round trip is used, since its error is up to half that trip.
constexpr size_t kReadingsKept = 8;

}  // namespace

bool Presence::greet() {
  const SteadyTime asked = steady_now();
  const auto greeting = link_.client->greet();
  if (!greeting) {
    lose(greeting.error());
    return false;
  }
  // MinIO's clock shows only in a header of whole seconds.
  std::optional<Timestamp> peer_time;
  if (!greeting->is_xlfs && greeting->date) peer_time = *greeting->date + 500ms;
  if (peer_time && std::chrono::abs(*peer_time - link_.site.clock.now()) < 1s) peer_time.reset();
  heard(asked, peer_time);
  const BatchId owed_until = link_.site.store.last_batch();

  const std::lock_guard lock(link_.mutex);
  if (!greeting->is_xlfs && !peer_time) readings_.clear();
  Progress& progress = link_.progress;
  // A peer that ran MinIO was sent no records, and only a walk finds them.
  if (greeting->is_xlfs && !progress.is_xlfs &&
      !(progress.walk == Place{} && progress.walk_finds_owed)) {
    progress.overflowed = true;
  }
  link_.is_xlfs = progress.is_xlfs = greeting->is_xlfs;
  error_.clear();
  if (!link_.online.exchange(true)) {
    link_.site.logger.info("the peer ", link_.peer.name, " is online");
    if (down_since_) {
      const nanoseconds outage = steady_now() - *std::exchange(down_since_, std::nullopt);
      downtime_ += outage;
      longest_outage_ = std::max(longest_outage_, outage);
    }
    link_.lag.begin_catch_up(owed_until);
    readings_.clear();
    link_.names_first = greeting->is_xlfs;
    progress.retry_all_now();
    link_.changed.notify_all();
  }
  return true;
}

void Presence::lose(const Error& cause) {
  const std::lock_guard lock(link_.mutex);
  if (!down_since_) {
    down_since_ = steady_now();
    ++outages_;
  }
  link_.lag.lose_peer();
  const bool was_online = link_.online.exchange(false);
  if (was_online || cause.message != PeerClient::kInterrupted) error_ = cause.message;
  if (!was_online || link_.client->is_cancelled()) return;
  link_.site.logger.warn("the peer ", link_.peer.name, " is offline: ", error_);
  link_.client->interrupt();
  link_.changed.notify_all();
}

void Presence::heard(SteadyTime asked, std::optional<Timestamp> peer_time) {
  const Timestamp now = link_.site.clock.now();
  const nanoseconds round_trip = steady_now() - asked;
  const std::lock_guard lock(link_.mutex);
  last_online_ = now;
  latency_ns_.add(static_cast<double>(round_trip.count()));
  if (!peer_time) return;
  readings_.push_back({round_trip, *peer_time - (now - round_trip / 2)});
  if (readings_.size() > kReadingsKept) readings_.pop_front();
  const nanoseconds at_least = std::chrono::abs(readings_.back().skew) - round_trip / 2;
  if (at_least > kWorryingSkew && !std::exchange(warned_of_skew_, true)) {
    link_.site.logger.warn("the clock of ", link_.peer.name, " is ", at_least / 1ms,
                           " ms or more from this site's; run NTP on both");
  }
}

Result<void> Presence::note_standing(const SiteStanding& theirs) {
  {
    const std::lock_guard lock(link_.mutex);
    // A peer refuses what is sent in a term that it has not heard of, so a retry may now succeed.
    if (link_.progress.standing && link_.progress.standing->term != theirs.term)
      link_.progress.retry_all_now();
    link_.progress.standing = theirs;
  }
  return link_.site.terms.hear(theirs, link_.peer.name);
}

void Presence::describe(PeerStatus& status) {
  const std::lock_guard lock(link_.mutex);
  status.online = link_.online;
  status.last_online = last_online_;
  if (!error_.empty()) status.last_error = printable(error_);
  status.outages = outages_;
  status.offline_for = down_since_ ? steady_now() - *down_since_ : 0ns;
  status.downtime = downtime_ + status.offline_for;
  status.longest_outage = std::max(longest_outage_, status.offline_for);
  const auto as_time = [](double ns) { return nanoseconds(static_cast<int64_t>(ns)); };
  const Gauge<double>& latency = latency_ns_.gauge();
  status.latency = {as_time(latency.current), as_time(latency.average), as_time(latency.max)};
  const auto best = std::ranges::min_element(readings_, {}, &ClockReading::round_trip);
  if (best == readings_.end()) return;
  // A slow answer must not look like a wrong clock.
  const bool is_significant = std::chrono::abs(best->skew) > best->round_trip / 2;
  status.skew = is_significant ? best->skew : 0ns;
}

}  // namespace xlfs
