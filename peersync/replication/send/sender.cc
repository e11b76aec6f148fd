#include "peersync/replication/send/sender.h"

#include <algorithm>

#include "peersync/replication/send/reconciler.h"
#include "peersync/replication/send/round_limit.h"

namespace xlfs {
namespace {

// Each read of a backlog decodes a whole file of the log, which holds seconds of changes.
constexpr size_t kChangesReadAhead = RoundLimit::kMostChanges;
constexpr auto kWalkAgain = 10min;
constexpr auto kWarnEvery = 10s;
// A batch can be read, and so offered, a moment before it counts as the last. Only the mount makes
// checkpoints, one batch at a time, but that batch may be in a group with this many others.
constexpr uint64_t kBatchesBeingApplied = 64;

}  // namespace

Sender::Sender(LinkContext& link, Presence& presence)
    : link_(link),
      store_(link.site.store),
      presence_(presence),
      tally_(store_, link.progress.cursor),
      offered_until_(store_.last_batch()),
      cursor_to_save_(link.progress.cursor),
      skipped_until_(link.progress.cursor) {}

void Sender::start() {
  quick_lane_ = std::jthread([this](const std::stop_token& stop) { run_quick_lane(stop); });
}

void Sender::wake() {
  const std::lock_guard lock(link_.mutex);
  if (!std::exchange(woken_, true)) link_.changed.notify_all();
}

std::optional<Sender::Silence> Sender::keep_silent() {
  if (link_.online) return std::nullopt;
  std::unique_lock offering(offering_, std::try_to_lock);
  if (!offering) return std::nullopt;
  const BatchId last = store_.last_batch();
  const std::lock_guard lock(link_.mutex);
  // The bound is set at the first silence after an attempt.
  if (offered_until_ == kNoBatch)
    offered_until_ = BatchId{static_cast<uint64_t>(last) + kBatchesBeingApplied};
  return Silence{std::move(offering), offered_until_};
}

void Sender::run_quick_lane(const std::stop_token& stop) {
  std::vector<std::jthread> slow_lanes;
  while (!stop.stop_requested()) {
    while (slow_lanes.size() < link_.site.settings.large_workers) {
      slow_lanes.emplace_back([this, &stop, i = slow_lanes.size()] { run_slow_lane(stop, i); });
    }
    std::unique_lock lock(link_.mutex);
    const bool may_send = link_.may_send();
    woken_ = false;
    lock.unlock();

    bool busy = follow_log(may_send);
    if (may_send) busy = retry(Pace::kQuick) || busy;
    if (may_send) busy = continue_walk() || busy;
    link_.pending_marks.write_if_too_many();

    lock.lock();
    note_if_caught_up();
    if (busy) continue;
    link_.changed.wait_for(lock, stop, kTick,
                           [&] { return woken_ || link_.may_send() != may_send; });
  }
}

// Keys that keep failing do not count, or the catch-up would never end.
void Sender::note_if_caught_up() {
  const Progress& progress = link_.progress;
  const std::optional<BatchId> until = link_.lag.catching_up_until();
  if (until && progress.cursor >= *until && !progress.walk_finds_owed &&
      progress.state_of({}, *until) != Progress::SendState::kWaiting) {
    link_.lag.end_catch_up(*until);
  }
}

void Sender::run_slow_lane(const std::stop_token& stop, size_t index) {
  const auto has_work = [&] {
    if (index >= link_.site.settings.large_workers || !link_.may_send()) return false;
    const auto due = link_.progress.next_due(Pace::kPatient);
    return due && *due <= steady_now();
  };
  while (!stop.stop_requested()) {
    std::unique_lock lock(link_.mutex);
    if (!slow_work_.wait_for(lock, stop, kTick, has_work)) continue;
    lock.unlock();
    retry(Pace::kPatient);
  }
}

std::optional<std::vector<Verdict>> Sender::attempt(std::span<const Work> works, Pace pace) {
  std::shared_lock offering(offering_);
  Reconciliation done = reconcile(link_, works, pace);
  {
    const BatchId until = store_.last_batch();
    const std::lock_guard lock(link_.mutex);
    offered_until_ = kNoBatch;
    if (done.superseded) superseded_until_ = std::max(superseded_until_, until);
  }
  offering.unlock();
  const auto has_failed = [](const Verdict& one) { return one.kind == Verdict::Kind::kFailed; };
  const auto failed = std::ranges::find_if(done.verdicts, has_failed);
  if (failed == done.verdicts.end()) return std::move(done.verdicts);
  // A failure is the key's own only if the peer still answers.
  if (!link_.online || !presence_.greet()) return std::nullopt;
  for (size_t i = 0; i < works.size(); ++i) {
    if (has_failed(done.verdicts[i])) link_.traffic.count_failure(works[i].size_bytes);
  }
  const std::lock_guard lock(link_.mutex);
  if (steady_now() >= next_warning_) {
    next_warning_ = steady_now() + kWarnEvery;
    link_.site.logger.warn("will retry sending to ", link_.peer.name, ": ", failed->error);
  }
  return std::move(done.verdicts);
}

bool Sender::dispatch(std::vector<Work> works) {
  Progress& progress = link_.progress;
  std::unique_lock lock(link_.mutex);
  const auto rest = std::stable_partition(
      works.begin(), works.end(), [&](const Work& work) { return !progress.holds(work.place); });
  const std::span<const Work> fresh(works.begin(), rest);
  for (const Work& work : works) dispatching_.insert(work.place);
  lock.unlock();
  const auto verdicts = attempt(fresh, Pace::kQuick);
  const BatchId end = store_.last_batch();
  lock.lock();
  dispatching_.clear();
  if (!verdicts) return false;
  const auto now = steady_now();
  bool any_left = false;
  for (size_t i = 0; i < works.size(); ++i) {
    const Verdict verdict = i < fresh.size() ? (*verdicts)[i] : Verdict{Verdict::Kind::kTooSlow};
    any_left = any_left || verdict.kind != Verdict::Kind::kDone;
    progress.set_aside(works[i], verdict, now);
  }
  if (any_left && progress.overflowed) skipped_until_ = end;
  if (any_left) slow_work_.notify_all();
  return true;
}

bool Sender::retry(Pace lane) {
  std::unique_lock lock(link_.mutex);
  const std::vector<Work> works = link_.progress.take(lane, steady_now());
  if (works.empty()) return false;
  lock.unlock();
  const auto verdicts = attempt(works, lane);
  lock.lock();
  for (size_t i = 0; i < works.size(); ++i) {
    link_.progress.give_back(works[i].place, verdicts ? &(*verdicts)[i] : nullptr, steady_now());
  }
  link_.changed.notify_all();
  link_.site.on_progress();
  slow_work_.notify_all();
  return true;
}

void Sender::note_local_error(const Result<void>& outcome) {
  const std::string message = outcome ? "" : outcome.error().message;
  const std::lock_guard lock(link_.mutex);
  if (!message.empty() && message != local_error_) {
    link_.site.logger.warn("replication to ", link_.peer.name, " is held up: ", message);
  }
  local_error_ = message;
}

Result<std::span<const CommittedBatch>> Sender::next_round(BatchId cursor, bool may_send) {
  const auto is_passed = [cursor](const CommittedBatch& batch) { return batch.id <= cursor; };
  read_ahead_.erase(read_ahead_.begin(),
                    std::partition_point(read_ahead_.begin(), read_ahead_.end(), is_passed));
  if (read_ahead_.empty()) {
    read_ahead_ = XLFS_TRY(store_.changes(cursor, may_send ? kChangesReadAhead : 1));
  }
  RoundLimit limit(link_);
  size_t count = 0;
  while (count < read_ahead_.size() && (may_send ? !limit.is_reached() : count == 0)) {
    const CommittedBatch& batch = read_ahead_[count++];
    if (batch.changes.empty()) limit.add({1, 0});
    for (const Change& change : batch.changes) limit.add(tally_of(change));
  }
  return std::span<const CommittedBatch>(read_ahead_).first(count);
}

bool Sender::follow_log(bool may_send) {
  std::unique_lock lock(link_.mutex);
  const BatchId cursor = link_.progress.cursor;
  if (link_.progress.will_have_room()) return false;
  lock.unlock();
  const BatchId end = store_.last_batch();
  if (cursor >= end || (!may_send && blocked_at_ == cursor)) return false;
  const auto batches = next_round(cursor, may_send);
  if (batches.is(ErrorCode::kStale)) {
    skip_lost_log();
    return true;
  }
  note_local_error(batches ? Result<void>() : batches.error());
  if (!batches) return false;
  std::vector<Work> works = work_in(*batches);
  std::erase_if(works, [this](const Work& work) { return !link_.site.sends(work.place); });
  if (!works.empty() && !may_send) {
    blocked_at_ = cursor;
    return false;
  }
  if (!works.empty() && !dispatch(std::move(works))) return false;

  const BatchId reached = batches->empty() ? end : batches->back().id;
  tally_.advance(*batches, reached);
  lock.lock();
  link_.progress.cursor = reached;
  // Saving the cursor takes a batch too, so an idle link would otherwise save for ever.
  if (!batches->empty()) cursor_to_save_ = reached;
  link_.changed.notify_all();
  link_.site.on_progress();
  return true;
}

void Sender::skip_lost_log() {
  link_.site.logger.warn("the change log does not reach back to what ", link_.peer.name,
                         " has, so every key will be checked");
  const BatchId end = store_.last_batch();
  {
    const std::lock_guard lock(link_.mutex);
    link_.progress.cursor = cursor_to_save_ = skipped_until_ = end;
    restart_walk(true);
  }
  tally_.restart_at(end);
}

bool Sender::may_have_skipped(BatchId batch) const {
  return batch <= skipped_until_ && link_.progress.has_unnamed();
}

void Sender::restart_walk(bool finds_owed) {
  link_.progress.begin_walk(finds_owed);
  ++walk_number_;
  woken_ = true;
  link_.changed.notify_all();
}

bool Sender::continue_walk() {
  Progress& progress = link_.progress;
  std::unique_lock lock(link_.mutex);
  if (!progress.walk && progress.overflowed &&
      (progress.has_room() || steady_now() >= next_walk_)) {
    next_walk_ = steady_now() + kWalkAgain;
    restart_walk(true);
  }
  if (!progress.walk || progress.will_have_room()) return false;
  const Place after = *progress.walk;
  const uint64_t number = walk_number_;
  const Search search{progress.cursor,        true,           progress.is_resyncing(),
                      progress.orphans_until, progress.peers, progress.resends_before};
  lock.unlock();

  auto page = walk_page(link_, search, after);
  note_local_error(page ? Result<void>() : page.error());
  if (!page || !dispatch(std::move(page->works))) return false;
  const Timestamp now = link_.site.clock.now();
  lock.lock();
  if (number != walk_number_ || !progress.walk) return true;
  if (progress.is_resyncing()) {
    progress.resync->checked += page->resent;
    progress.resync->updated_at = now;
  }
  progress.walk = page->next;
  if (!page->next) progress.end_walk();
  link_.changed.notify_all();
  return true;
}

void Sender::requeue(const Place& place, std::span<const ObjectVersion> versions) {
  Progress& progress = link_.progress;
  const BatchId end = store_.last_batch();
  std::unique_lock lock(link_.mutex);
  if (progress.holds(place)) {
    progress.retry_now(place);
    return;
  }
  if (progress.walk_finds_owed || dispatching_.contains(place)) return;
  // A removal may be sent only after what replaced the version, which may still be in the log.
  const Search search{progress.cursor, progress.cursor >= end};
  lock.unlock();
  if (!work_for(link_, search, place, versions)) return;
  // The version's mark may have been written since `versions` was read.
  const auto again = store_.entries(place.bucket, place.key);
  const auto work = again ? work_for(link_, search, place, *again) : std::nullopt;
  lock.lock();
  if (!work || dispatching_.contains(place) || !progress.has_room()) return;
  progress.set_aside(*work, {Verdict::Kind::kTooSlow}, steady_now());
  slow_work_.notify_one();
}

}  // namespace xlfs
