#include "peersync/replication/send/peer_link.h"

#include <algorithm>

#include "engine/base/sleep.h"

namespace xlfs {
namespace {

using SendState = Progress::SendState;

// How often the marks and the cursor are written when idle, and under unbroken load.
constexpr auto kIdleSave = 1s;
constexpr auto kBusySave = 30s;
// How long an S3 write waits for a strict peer that is offline or refuses the write.
constexpr auto kStrictPatience = 3s;

std::string state_name(const Uuid& peer) {
  return "peer-" + peer.str();
}

// A new peer may replace a lost site, whose versions now exist only as replicas, so those go too.
Progress fresh_progress(LinkEnvironment& site) {
  Progress fresh;
  fresh.cursor = site.store.last_batch();
  fresh.orphans_until = site.clock.now();
  fresh.begin_walk(true);
  fresh.offered_for = site.terms.standing().term;
  const auto buckets = site.store.buckets();
  for (const BucketInfo& bucket : buckets ? *buckets : std::vector<BucketInfo>()) {
    const auto names = site.store.child_names(bucket.name, "");
    const auto is_data = [](const std::string& name) { return name + '/' != keys::kRecordPrefix; };
    if (!names || std::ranges::any_of(*names, is_data)) fresh.is_first_copy = true;
  }
  return fresh;
}

Progress saved_progress(LinkEnvironment& site, const Uuid& peer) {
  const auto bytes = site.store.load_state(state_name(peer));
  auto loaded = bytes ? Progress::decode(*bytes) : bytes.error();
  Progress progress =
      loaded && loaded->cursor <= site.store.last_batch() ? loaded.take() : fresh_progress(site);
  // The two sites may have paired just before a crash.
  progress.is_xlfs = progress.is_xlfs || !site.secrets.secret_for(peer).empty();
  return progress;
}

}  // namespace

Result<void> PeerLink::forget(LinkEnvironment& site, const Uuid& peer) {
  const Progress fresh = fresh_progress(site);
  return site.store.save_state(state_name(peer), fresh.encode(fresh.cursor));
}

PeerLink::PeerLink(LinkEnvironment& site, const Peer& peer, const std::string& secret)
    : secret_(secret),
      link_(site, peer, secret, saved_progress(site, peer.id)),
      presence_(link_),
      sender_(link_, presence_),
      heartbeat_(link_, presence_),
      mode_(peer.mode),
      saved_cursor_(link_.progress.cursor) {}

bool PeerLink::serves(const Peer& peer, const std::string& secret) const {
  return peer.name == link_.peer.name && peer.url == link_.peer.url && secret == secret_;
}

void PeerLink::adjust(const Peer& peer, const std::set<Uuid>& peers) {
  mode_ = peer.mode;
  link_.client->limit_bandwidth(peer.bandwidth_bytes_per_s);
  const Timestamp now = link_.site.clock.now();
  const std::lock_guard lock(link_.mutex);
  const std::set<Uuid> before = std::exchange(link_.progress.peers, peers);
  if (std::ranges::includes(peers, before)) return;
  link_.progress.orphans_until = now;
  sender_.restart_walk(false);
}

void PeerLink::offer_older_terms() {
  const SiteStanding own = link_.site.terms.standing();
  const std::lock_guard lock(link_.mutex);
  Progress& progress = link_.progress;
  if (own.opener != link_.site.store.deployment_id() ||
      std::exchange(progress.offered_for, own.term) == own.term || progress.peers.size() < 2) {
    return;
  }
  progress.resends_before = own.term;
  progress.target.reset();
  progress.watermark.reset();
  sender_.restart_walk(true);
}

void PeerLink::announce() {
  const std::lock_guard lock(link_.mutex);
  heartbeat_.beat_soon();
}

void PeerLink::start() {
  offer_older_terms();
  sender_.start();
  heartbeat_.start();
  upkeep_ = std::jthread([this](const std::stop_token& stop) { run_upkeep(stop); });
}

void PeerLink::stop() {
  link_.client->cancel();
  if (!upkeep_.joinable()) return;
  sender_.request_stop();
  heartbeat_.request_stop();
  upkeep_ = {};
  sender_.join();
  heartbeat_.join();
  if (const auto saved = save(); !saved) link_.site.logger.debug(saved.error().message);
}

// While there is a backlog, marks are written in the pauses between transfers, so that they delay
// none. Otherwise they are written at once, when their keys have most likely not been flushed yet.
void PeerLink::run_upkeep(const std::stop_token& stop) {
  SteadyTime sampled = steady_now();
  SteadyTime saved;
  uint64_t sent_count = 0;
  BatchId last_batch{};
  const auto is_pause = [&] {
    const std::lock_guard lock(link_.mutex);
    return link_.traffic.sent_count() == sent_count && !sender_.is_in_round();
  };
  while (sleep_unless_stopped(stop, kTick)) {
    std::unique_lock progress_lock(link_.mutex);
    const bool keeps_up = link_.progress.cursor >= last_batch && !link_.progress.walk;
    progress_lock.unlock();
    last_batch = link_.site.store.last_batch();
    if (keeps_up) link_.pending_marks.write_all();
    while (is_pause() && !stop.stop_requested() && link_.pending_marks.unwritten_keys() > 0) {
      link_.pending_marks.write_some();
    }
    sent_count = link_.traffic.sent_count();
    {
      const CutTracker::View cuts = link_.site.cuts.refresh();
      const std::lock_guard lock(link_.mutex);
      PeerStatus unused;
      measure_rpo(cuts, std::nullopt, unused);
    }
    if (steady_now() - sampled >= 1s) {
      link_.traffic.sample(link_.client->sent_bytes());
      sampled = steady_now();
    }
    if (sampled - saved >= (link_.pending_marks.unwritten_keys() == 0 ? kIdleSave : kBusySave)) {
      if (const auto done = save(); !done) link_.site.logger.debug(done.error().message);
      saved = sampled;
    }
  }
}

Result<void> PeerLink::save() {
  const std::lock_guard saving(save_mutex_);
  std::unique_lock lock(link_.mutex);
  const BatchId cursor = sender_.cursor_to_save();
  std::string state = link_.progress.encode(cursor);
  lock.unlock();
  // Once the cursor is saved, only the scanner would come back to a mark that was not written.
  link_.pending_marks.write_all();
  if (state == saved_) return {};
  if (const auto saved = link_.site.store.save_state(state_name(id()), state); !saved) {
    return Error(saved.error().code, "cannot save how far ", link_.peer.name,
                 " is: ", saved.error().message);
  }
  saved_ = std::move(state);
  saved_cursor_ = cursor;
  return {};
}

BatchId PeerLink::position() {
  const std::lock_guard lock(link_.mutex);
  return std::min(saved_cursor_.load(), heartbeat_.position());
}

bool PeerLink::pins(const RetiredCheckpoint& checkpoint) {
  const std::lock_guard lock(link_.mutex);
  return heartbeat_.pins(checkpoint);
}

bool PeerLink::is_waited_for() const {
  return mode_ == PeerMode::kStrict || (mode_ == PeerMode::kSync && link_.online);
}

bool PeerLink::wait_for(BatchId batch, SteadyTime deadline) {
  sender_.wake();
  std::unique_lock lock(link_.mutex);
  return link_.changed.wait_until(lock, deadline, [&] {
    return link_.progress.covers(batch) && !link_.progress.is_resending();
  });
}

BatchId PeerLink::superseded_until() {
  const std::lock_guard lock(link_.mutex);
  return sender_.superseded_until();
}

Result<void> PeerLink::unconfirmed(std::string_view cause) const {
  if (mode_ != PeerMode::kStrict) return {};
  return Error(ErrorCode::kNotConfirmed,
               "not confirmed: the write is stored here and still owed to the strict peer ",
               link_.peer.name, ", but ", cause);
}

// What a replaced primary still sends is stranded, so it must confirm no write.
bool PeerLink::is_deposed() const {
  const SiteStanding own = link_.site.terms.standing();
  return own.writes_in < own.term;
}

Result<void> PeerLink::confirm_write(BatchId batch, const Place& scope,
                                     const Cancelled& cancelled) {
  const auto state = [&] {
    const SendState set_aside = link_.progress.state_of(scope, batch);
    const bool unread = link_.progress.cursor < batch || sender_.may_have_skipped(batch);
    return set_aside == SendState::kDelivered && unread ? SendState::kWaiting : set_aside;
  };
  SteadyTime moving = steady_now();
  while (is_waited_for()) {
    std::unique_lock lock(link_.mutex);
    const bool is_delivered =
        link_.changed.wait_for(lock, kCancelPoll, [&] { return state() == SendState::kDelivered; });
    const bool is_stuck =
        !link_.online || state() == SendState::kFailing || !sender_.local_error().empty();
    lock.unlock();
    if (is_deposed()) return unconfirmed("another site has been promoted");
    if (is_delivered) return {};
    if (link_.client->is_cancelled() || (cancelled && cancelled()))
      return unconfirmed("the wait was interrupted");
    if (!is_stuck) moving = steady_now();
    if (is_stuck && (mode_ == PeerMode::kSync || steady_now() - moving >= kStrictPatience)) {
      return unconfirmed(link_.online ? "it cannot take it; see `xlfs status`" : "it is offline");
    }
  }
  return {};
}

void PeerLink::hurry(BatchId cut) {
  const std::lock_guard lock(link_.mutex);
  heartbeat_.hurry(cut, is_waited_for());
}

void PeerLink::await_watermark(BatchId cut, Deadline deadline, const Cancelled& cancelled) {
  const auto is_over = [&] {
    return heartbeat_.acknowledged() >= cut || !link_.is_xlfs || !link_.online ||
           !heartbeat_.error().empty() || link_.client->is_cancelled() ||
           link_.progress.state_of({}, kNoBatch) == SendState::kFailing;
  };
  while (!(deadline && steady_now() >= *deadline) && !(cancelled && cancelled())) {
    std::unique_lock lock(link_.mutex);
    heartbeat_.hurry(cut);
    if (link_.changed.wait_for(lock, kCancelPoll, is_over)) return;
  }
}

std::optional<Result<void>> PeerLink::check_cut(const CutWait& wait, SteadyTime& moved_at) {
  if (!is_waited_for()) return Result<void>();
  if (is_deposed()) return unconfirmed("another site has been promoted");
  if (link_.client->is_cancelled()) return unconfirmed("the wait was interrupted");
  const std::lock_guard lock(link_.mutex);
  const Progress& progress = link_.progress;
  // MinIO keeps no watermark, which is enough for a sync peer but not for a strict one.
  if (!link_.is_xlfs && link_.online && mode_ == PeerMode::kStrict)
    return unconfirmed("it runs MinIO, which confirms no cut");
  if (link_.is_xlfs ? heartbeat_.acknowledged() >= wait.cut
                    : mode_ == PeerMode::kSync && progress.covers_but_parked(wait.cut)) {
    for (const Gap& gap : progress.watermark ? progress.watermark->exceptions : Gaps()) {
      const auto is_it = [&gap](const std::string& path) { return gap.covers(path); };
      if (std::ranges::any_of(wait.paths, is_it))
        return unconfirmed("it is parked; see `xlfs parked`");
    }
    return Result<void>();
  }
  heartbeat_.hurry(wait.cut, true);
  const bool has_too_many_parked =
      progress.exceptions_at(link_.site.clock.now()).size() > kMaxCutExceptions;
  const bool is_stuck = !link_.online || !heartbeat_.error().empty() ||
                        !sender_.local_error().empty() || has_too_many_parked ||
                        (progress.standing && progress.standing->is_rewinding);
  if (!is_stuck) moved_at = steady_now();
  if (!is_stuck || (mode_ == PeerMode::kStrict && steady_now() - moved_at < link_.site.outage_wait))
    return std::nullopt;
  return unconfirmed(link_.online ? "it cannot take it; see `xlfs status`" : "it is offline");
}

bool PeerLink::has_everything(const CutTracker::View& cuts) {
  const std::lock_guard lock(link_.mutex);
  heartbeat_.hurry(cuts.last_change);
  return !cuts.oldest_unsettled && link_.progress.covers(cuts.last_change) &&
         heartbeat_.acknowledged() >= cuts.last_change;
}

std::vector<ParkedChange> PeerLink::parked() {
  const std::lock_guard lock(link_.mutex);
  std::vector<ParkedChange> all = link_.progress.parked();
  for (ParkedChange& one : all) one.peer = link_.peer.name;
  return all;
}

Result<void> PeerLink::discard(const Place& place) {
  // A key that cannot be read has no marks that would bring it back.
  const auto entries = place.key.empty() ? std::vector<ObjectVersion>()
                                         : link_.site.store.entries(place.bucket, place.key);
  for (const ObjectVersion& entry : entries ? *entries : std::vector<ObjectVersion>()) {
    if (link_.pending_marks.is_owed(place, entry)) link_.pending_marks.discard(place, entry);
  }
  std::unique_lock lock(link_.mutex);
  if (!link_.changed.wait_for(lock, kStrictPatience, [&] { return link_.progress.drop(place); })) {
    return Error(ErrorCode::kBusy, place.bucket, '/', place.key,
                 " is being sent just now; try again");
  }
  lock.unlock();
  return save();
}

void PeerLink::retry_all_now() {
  {
    const std::lock_guard lock(link_.mutex);
    link_.progress.retry_all_now();
  }
  sender_.wake();
}

Result<ResyncStatus> PeerLink::start_resync() {
  const Timestamp now = link_.site.clock.now();
  const ResyncStatus resync{Uuid::random(), ResyncStatus::State::kOngoing, now, now};
  {
    const std::lock_guard lock(link_.mutex);
    link_.progress.resync = resync;
    sender_.restart_walk(false);
  }
  XLFS_TRY(save());
  return resync;
}

Result<ResyncStatus> PeerLink::cancel_resync() {
  std::unique_lock lock(link_.mutex);
  if (!link_.progress.is_resyncing()) {
    return Error(ErrorCode::kNotFound, "no resync to ", link_.peer.name, " is in progress");
  }
  link_.progress.cancel_resync();
  const ResyncStatus resync = *link_.progress.resync;
  link_.changed.notify_all();
  lock.unlock();
  XLFS_TRY(save());
  return resync;
}

PeerStatus PeerLink::status(const CutTracker::View& cuts) {
  PeerStatus status{link_.peer.name, link_.peer.url, id(), mode_, link_.client->bandwidth()};
  // Work moves from the log to `progress`, so counting them in this order never misses any.
  const bool counted = sender_.count_unread(status);
  status.sent_bytes = link_.client->sent_bytes();
  link_.traffic.describe(status);
  link_.lag.describe(status);
  presence_.describe(status);

  const std::lock_guard lock(link_.mutex);
  const Progress& progress = link_.progress;
  if (status.last_error.empty()) status.last_error = printable(sender_.local_error());
  if (status.last_error.empty()) status.last_error = printable(heartbeat_.error());
  measure_rpo(cuts, status.oldest_owed, status);
  progress.describe(status);
  status.caught_up = counted && !status.walking && status.owed_count == 0;

  return status;
}

void PeerLink::measure_rpo(const CutTracker::View& cuts, std::optional<Timestamp> oldest_owed,
                           PeerStatus& status) {
  const Progress& progress = link_.progress;
  const Timestamp now = link_.site.clock.now();
  // The heartbeat moves the watermark only a few times a second.
  const bool has_latest = cuts.latest && progress.covers_but_parked(cuts.latest->batch);
  std::optional<Cut> watermark = has_latest ? cuts.latest : progress.watermark;
  // An xlfs peer shows a cut only once it has been told of it.
  if (const auto told = heartbeat_.acknowledged();
      link_.is_xlfs && watermark && told && *told < watermark->batch)
    watermark = {*told, heartbeat_.acknowledged_at()};
  if (watermark) {
    if (watermark->at != Timestamp()) status.watermark = watermark->at;
    Timestamp exposed_since =
        std::min(cuts.oldest_unsettled.value_or(now), progress.oldest_at_risk().value_or(now));
    if (watermark->batch < cuts.last_change || progress.has_unnamed_but_parked()) {
      exposed_since =
          std::min({exposed_since, status.watermark.value_or(now), oldest_owed.value_or(now)});
    }
    status.rpo = std::max<std::chrono::nanoseconds>(now - exposed_since, 0s);
    if (status.rpo > worst_rpo_.value_or(0s)) worst_rpo_ = status.rpo;
  }
  status.worst_rpo = worst_rpo_;
}

}  // namespace xlfs
