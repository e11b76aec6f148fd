#include "peersync/replication/peer_link.h"

#include <algorithm>

#include "engine/base/rest.h"
#include "engine/base/text.h"

namespace xlfs {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;
using Standing = Progress::Standing;

// How often the marks and the cursor are written when idle, and under unbroken load.
constexpr auto kIdleSave = 1s;
constexpr auto kBusySave = 30s;
// How long a strict write rides out a peer that is offline or refuses it.
constexpr auto kStrictPatience = 3s;

std::string state_name(const Uuid& peer) {
  return "peer-" + peer.str();
}

// A new peer may be taking the place of a lost one, whose versions only replicas hold.
Progress fresh_progress(LinkEnvironment& site) {
  Progress fresh;
  fresh.cursor = site.store.last_batch();
  fresh.orphans_until = site.clock.now();
  fresh.begin_walk(true);
  return fresh;
}

}  // namespace

Result<void> PeerLink::forget(LinkEnvironment& site, const Uuid& peer) {
  const Progress fresh = fresh_progress(site);
  return site.store.save_state(state_name(peer), fresh.encode(fresh.cursor));
}

LinkContext& PeerLink::load(LinkContext& link) {
  LocalStore& store = link.site.store;
  const auto bytes = store.load_state(state_name(link.peer.id));
  auto loaded = bytes ? Progress::decode(*bytes) : bytes.error();
  const bool is_usable = loaded && loaded->cursor <= store.last_batch();
  link.progress = is_usable ? loaded.take() : fresh_progress(link.site);
  link.is_xlfs = link.progress.is_xlfs;
  return link;
}

PeerLink::PeerLink(LinkEnvironment& site, const Peer& peer, const std::string& secret)
    : secret_(secret),
      link_(site, peer, secret),
      presence_(load(link_)),
      sender_(link_, presence_),
      herald_(link_, presence_),
      mode_(peer.mode),
      saved_cursor_(link_.progress.cursor) {}

bool PeerLink::serves(const Peer& peer, const std::string& secret) const {
  return peer.name == link_.peer.name && peer.url == link_.peer.url && secret == secret_;
}

void PeerLink::adjust(const Peer& peer, const std::set<Uuid>& mesh) {
  mode_ = peer.mode;
  link_.client->limit_bandwidth(peer.bandwidth_bytes_per_s);
  const Timestamp now = link_.site.clock.now();
  const std::lock_guard lock(link_.mutex);
  const std::set<Uuid> before = std::exchange(link_.progress.mesh, mesh);
  if (std::includes(mesh.begin(), mesh.end(), before.begin(), before.end())) return;
  link_.progress.orphans_until = now;
  sender_.restart_walk(false);
}

void PeerLink::start() {
  sender_.start();
  herald_.start();
  housekeeper_ = std::jthread([this](const std::stop_token& stop) { keep_house(stop); });
}

void PeerLink::stop() {
  link_.client->cancel();
  if (!housekeeper_.joinable()) return;
  sender_.request_stop();
  herald_.request_stop();
  housekeeper_ = {};
  sender_.join();
  herald_.join();
  if (const auto saved = save(); !saved) link_.site.logger.debug(saved.error().message);
}

// Marks are written in the pauses between transfers, so that they delay none.
void PeerLink::keep_house(const std::stop_token& stop) {
  Progress::Instant sampled = steady_clock::now();
  Progress::Instant saved;
  uint64_t sent_count = 0;
  while (rest(stop, kTick)) {
    while (link_.traffic.sent_count() == sent_count && !stop.stop_requested() &&
           link_.receipts.unwritten_keys() > 0) {
      link_.receipts.write_some();
    }
    sent_count = link_.traffic.sent_count();
    if (steady_clock::now() - sampled >= 1s) {
      link_.traffic.sample(link_.client->sent_bytes());
      sampled = steady_clock::now();
    }
    if (sampled - saved >= (link_.receipts.unwritten_keys() == 0 ? kIdleSave : kBusySave)) {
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
  link_.receipts.write_all();
  if (state == saved_) return {};
  if (const auto saved = link_.site.store.save_state(state_name(id()), state); !saved) {
    return Error{saved.error().code,
                 concat("cannot save how far ", link_.peer.name, " is: ", saved.error().message)};
  }
  saved_ = std::move(state);
  saved_cursor_ = cursor;
  return {};
}

BatchId PeerLink::position() {
  const std::lock_guard lock(link_.mutex);
  return std::min(saved_cursor_.load(), herald_.position());
}

bool PeerLink::pins(const RetiredCheckpoint& checkpoint) {
  const std::lock_guard lock(link_.mutex);
  return herald_.pins(checkpoint);
}

bool PeerLink::is_waited_for() const {
  return mode_ == PeerMode::kStrict || (mode_ == PeerMode::kSync && link_.online);
}

bool PeerLink::wait_for(BatchId batch, Progress::Instant deadline) {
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

Result<void> PeerLink::confirm(const std::function<Standing()>& standing,
                               const Cancelled& cancelled) {
  const auto unconfirmed = [this](std::string_view cause) -> Result<void> {
    if (mode_ != PeerMode::kStrict) return {};
    return Error{
        ErrorCode::kNotConfirmed,
        concat("not confirmed: the write is stored here and still owed to the strict peer ",
               link_.peer.name, ", but ", cause)};
  };
  Progress::Instant moving = steady_clock::now();
  while (is_waited_for()) {
    std::unique_lock lock(link_.mutex);
    const auto is_delivered = [&] { return standing() == Standing::kDelivered; };
    if (link_.changed.wait_for(lock, kCancelPoll, is_delivered)) return {};
    const bool is_stuck =
        !link_.online || standing() == Standing::kFailing || !sender_.local_error().empty();
    lock.unlock();
    if (link_.client->is_cancelled() || (cancelled && cancelled())) {
      return unconfirmed("the wait was interrupted");
    }
    if (!is_stuck) moving = steady_clock::now();
    if (is_stuck && (mode_ == PeerMode::kSync || steady_clock::now() - moving >= kStrictPatience)) {
      return unconfirmed(link_.online ? "it cannot take it; see `xlfs status`" : "it is offline");
    }
  }
  return {};
}

Result<void> PeerLink::confirm_write(BatchId batch, const Place& scope,
                                     const Cancelled& cancelled) {
  const auto standing = [&] {
    const Standing set_aside = link_.progress.standing_of(scope, batch);
    const bool unread = link_.progress.cursor < batch || sender_.may_have_skipped(batch);
    return set_aside == Standing::kDelivered && unread ? Standing::kWaiting : set_aside;
  };
  return confirm(standing, cancelled);
}

void PeerLink::hurry(BatchId cut) {
  const std::lock_guard lock(link_.mutex);
  if (is_waited_for()) herald_.hurry(cut);
}

void PeerLink::await_watermark(BatchId cut, Replicator::Deadline deadline,
                               const Cancelled& cancelled) {
  const auto is_over = [&] {
    return herald_.acknowledged() >= cut || !link_.is_xlfs || !link_.online ||
           !herald_.error().empty() || link_.client->is_cancelled() ||
           link_.progress.standing_of({}, kNoBatch) == Standing::kFailing;
  };
  while (!(deadline && steady_clock::now() >= *deadline) && !(cancelled && cancelled())) {
    std::unique_lock lock(link_.mutex);
    herald_.hurry(cut);
    if (link_.changed.wait_for(lock, kCancelPoll, is_over)) return;
  }
}

Result<void> PeerLink::confirm_cut(BatchId cut, const Cancelled& cancelled) {
  const auto standing = [&] {
    // MinIO keeps no watermark, which is enough for a sync peer but not for a strict one.
    if (link_.is_xlfs ? herald_.acknowledged() >= cut
                      : mode_ == PeerMode::kSync && link_.progress.covers(cut)) {
      return Standing::kDelivered;
    }
    const bool fails = link_.progress.standing_of({}, cut) == Standing::kFailing ||
                       !herald_.error().empty() || (!link_.is_xlfs && mode_ == PeerMode::kStrict);
    return fails ? Standing::kFailing : Standing::kWaiting;
  };
  return confirm(standing, cancelled);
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
    return Error{ErrorCode::kNotFound, concat("no resync to ", link_.peer.name, " is in progress")};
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
  // Work moves from the log to the list, so reading them in this order never misses any.
  const bool counted = sender_.count_unread(status);
  status.sent_bytes = link_.client->sent_bytes();
  link_.traffic.describe(status);
  link_.lag.describe(status);
  presence_.describe(status);
  const Timestamp now = link_.site.clock.now();

  const std::lock_guard lock(link_.mutex);
  const Progress& progress = link_.progress;
  if (status.last_error.empty()) status.last_error = printable(sender_.local_error());
  if (status.last_error.empty()) status.last_error = printable(herald_.error());
  progress.describe(status);
  status.caught_up = counted && !status.walking && status.owed_count == 0;

  // The heartbeat moves the watermark only a few times a second.
  const bool has_latest = cuts.latest && progress.covers(cuts.latest->batch);
  const std::optional<Cut> watermark = has_latest ? cuts.latest : progress.watermark;
  if (!watermark) return status;
  if (watermark->at != Timestamp()) status.watermark = watermark->at;
  Timestamp exposed_since = cuts.oldest_unsettled.value_or(now);
  if (watermark->batch < cuts.last_change || progress.has_unnamed()) {
    exposed_since =
        std::min({exposed_since, status.watermark.value_or(now), status.oldest_owed.value_or(now)});
  }
  status.rpo = std::max<std::chrono::nanoseconds>(now - exposed_since, 0s);
  return status;
}

}  // namespace xlfs
