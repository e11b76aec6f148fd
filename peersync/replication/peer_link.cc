#include "peersync/replication/peer_link.h"

#include <algorithm>

#include "engine/base/text.h"
#include "engine/meta/replication_marks.h"
#include "engine/metadata_keys.h"

namespace xlfs {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

constexpr size_t kChangesAtOnce = 512;
constexpr size_t kKeysPerWalkStep = 8192;
constexpr size_t kMaxUnwrittenKeys = 32768;
constexpr auto kTick = 200ms;
constexpr auto kHeartbeat = 2s;
// How often the marks and the cursor are written when idle, and under unbroken load.
constexpr auto kIdleSave = 1s;
constexpr auto kBusySave = 30s;
constexpr auto kWalkAgain = 10min;

std::string state_name(const Uuid& peer) {
  return "peer-" + peer.str();
}

}  // namespace

PeerLink::PeerLink(LocalStore& store, const Clock& clock, const Logger& logger, Settings settings)
    : store_(store),
      clock_(clock),
      logger_(logger),
      settings_(std::move(settings)),
      client_({.url = settings_.site.url}, settings_.site.id, settings_.secret, clock),
      receipts_(store, settings_.site.id, clock),
      tally_(store, BatchId{}) {
  const auto bytes = store_.load_state(state_name(settings_.site.id));
  auto loaded = bytes ? Progress::decode(*bytes) : bytes.error();
  if (loaded && loaded->cursor <= store_.last_batch()) {
    progress_ = loaded.take();
    saved_ = *bytes;
    is_xlfs_ = progress_.is_xlfs;
    tally_.restart_at(progress_.cursor);
  } else {
    begin_walk(false);
  }
  saved_cursor_ = progress_.cursor;
}

Result<void> PeerLink::forget(LocalStore& store, const Uuid& peer) {
  Progress fresh;
  fresh.cursor = store.last_batch();
  fresh.walk = Place{};
  return store.save_state(state_name(peer), fresh.encode());
}

void PeerLink::start() {
  quick_lane_ = std::jthread([this](const std::stop_token& stop) { run_quick_lane(stop); });
  slow_lane_ = std::jthread([this](const std::stop_token& stop) { run_slow_lane(stop); });
}

void PeerLink::stop() {
  if (!quick_lane_.joinable()) return;
  quick_lane_.request_stop();
  slow_lane_.request_stop();
  client_.cancel();
  quick_lane_.join();
  slow_lane_.join();
  save();
}

void PeerLink::wake() {
  const std::lock_guard lock(mutex_);
  woken_ = true;
  changed_.notify_all();
}

void PeerLink::run_quick_lane(const std::stop_token& stop) {
  Progress::Instant greeted;
  Progress::Instant saved;
  Progress::Instant worked;
  while (!stop.stop_requested()) {
    if (steady_clock::now() - greeted >= (online_ ? kHeartbeat : kTick)) {
      greet();
      greeted = steady_clock::now();
    }
    const uint64_t sent_before = sent_count_;
    bool busy = follow_log(online_);
    if (online_) busy = retry(Pace::kQuick) || busy;
    if (online_) busy = continue_walk() || busy;

    const auto now = steady_clock::now();
    if (sent_count_ != sent_before) worked = now;
    const size_t unwritten = receipts_.unwritten_keys();
    const bool quiet = now - worked >= kTick;
    if (unwritten > (quiet ? 0 : kMaxUnwrittenKeys)) {
      write_receipts();
      busy = true;
    }
    if (now - saved >= (unwritten == 0 ? kIdleSave : kBusySave)) {
      save();
      saved = steady_clock::now();
    }
    std::unique_lock lock(mutex_);
    if (!busy) changed_.wait_for(lock, stop, kTick, [this] { return woken_; });
    woken_ = false;
  }
}

void PeerLink::run_slow_lane(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    {
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, stop, kTick, [this] {
        const auto due = online_ ? progress_.next_due(Pace::kPatient) : std::nullopt;
        return due && *due <= steady_clock::now();
      });
    }
    if (online_) retry(Pace::kPatient);
  }
}

bool PeerLink::greet() {
  const auto greeting = client_.greet();
  const std::lock_guard lock(mutex_);
  if (!greeting) {
    peer_error_ = greeting.error().message;
    if (online_.exchange(false) && !client_.is_cancelled()) {
      logger_.warn(concat("the peer ", settings_.site.name, " is offline: ", peer_error_));
    }
    return false;
  }
  // A peer that ran MinIO was sent no records, and only a walk finds them.
  if (*greeting && !progress_.is_xlfs && progress_.walk != Place{}) progress_.overflowed = true;
  is_xlfs_ = progress_.is_xlfs = *greeting;
  last_online_ = clock_.now();
  peer_error_.clear();
  if (!online_.exchange(true)) {
    logger_.info(concat("the peer ", settings_.site.name, " is online"));
    progress_.retry_all_now();
    changed_.notify_all();
  }
  return true;
}

std::optional<std::vector<Verdict>> PeerLink::attempt(std::span<const Work> works, Pace pace) {
  const auto is_needed = [this](const Place& place) {
    const std::lock_guard lock(mutex_);
    return progress_.is_needed(place);
  };
  Reconciliation done = reconcile(
      {store_, clock_, logger_, client_, receipts_, sent_count_, is_needed}, works, is_xlfs_, pace);
  if (done.superseded) {
    const BatchId until = store_.last_batch();
    const std::lock_guard lock(mutex_);
    superseded_until_ = std::max(superseded_until_, until);
  }
  const auto failed = std::find_if(done.verdicts.begin(), done.verdicts.end(), [](auto& verdict) {
    return verdict.kind == Verdict::Kind::kFailed;
  });
  if (failed == done.verdicts.end()) return std::move(done.verdicts);
  // A failure is the key's own only if the peer still answers.
  if (!greet()) return std::nullopt;
  logger_.warn(concat("will retry sending to ", settings_.site.name, ": ", failed->error));
  return std::move(done.verdicts);
}

bool PeerLink::dispatch(std::vector<Work> works) {
  std::vector<Work> joining;
  {
    const std::lock_guard lock(mutex_);
    dispatching_ = true;
    const auto rest = std::stable_partition(works.begin(), works.end(), [this](const Work& work) {
      return !progress_.holds(work.place);
    });
    joining.assign(rest, works.end());
    works.erase(rest, works.end());
  }
  const auto verdicts = attempt(works, Pace::kQuick);
  const std::lock_guard lock(mutex_);
  dispatching_ = false;
  if (!verdicts) return false;
  const auto now = steady_clock::now();
  for (size_t i = 0; i < works.size(); ++i) progress_.set_aside(works[i], (*verdicts)[i], now);
  for (const Work& work : joining) progress_.set_aside(work, {Verdict::Kind::kTooSlow}, now);
  changed_.notify_all();
  return true;
}

bool PeerLink::retry(Pace lane) {
  std::vector<Work> works;
  {
    const std::lock_guard lock(mutex_);
    works = progress_.take(lane, steady_clock::now());
  }
  if (works.empty()) return false;
  const auto verdicts = attempt(works, lane);
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < works.size(); ++i) {
    progress_.give_back(works[i].place, verdicts ? &(*verdicts)[i] : nullptr, steady_clock::now());
  }
  changed_.notify_all();
  return true;
}

void PeerLink::note_local_error(const Result<void>& outcome) {
  const std::string message = outcome ? "" : outcome.error().message;
  const std::lock_guard lock(mutex_);
  if (!message.empty() && message != local_error_) {
    logger_.warn(concat("replication to ", settings_.site.name, " is held up: ", message));
  }
  local_error_ = message;
}

bool PeerLink::follow_log(bool online) {
  std::unique_lock lock(mutex_);
  const BatchId cursor = progress_.cursor;
  if (progress_.will_have_room()) return false;
  lock.unlock();
  const BatchId end = store_.last_batch();
  if (cursor >= end || (!online && blocked_at_ == cursor)) return false;
  const auto batches = store_.changes(cursor, online ? kChangesAtOnce : 1);
  if (batches.is(ErrorCode::kStale)) {
    logger_.warn(concat("the change log does not reach back to what ", settings_.site.name,
                        " has, so every key will be checked"));
    begin_walk(false);
    return true;
  }
  note_local_error(batches ? Result<void>() : batches.error());
  if (!batches) return false;
  std::vector<Work> works = work_in(*batches);
  if (!works.empty() && !online) {
    blocked_at_ = cursor;
    return false;
  }
  if (!works.empty() && !dispatch(std::move(works))) return false;

  const BatchId reached = batches->empty() ? end : batches->back().id;
  tally_.advance(*batches, reached);
  lock.lock();
  progress_.cursor = reached;
  changed_.notify_all();
  return true;
}

void PeerLink::begin_walk(bool keep_cursor) {
  const BatchId end = store_.last_batch();
  {
    const std::lock_guard lock(mutex_);
    if (!keep_cursor) progress_.cursor = end;
    progress_.walk = Place{};
    progress_.overflowed = false;
  }
  if (!keep_cursor) tally_.restart_at(end);
  next_walk_ = steady_clock::now() + kWalkAgain;
}

std::optional<Work> PeerLink::work_for(const Place& place,
                                       std::span<const ObjectVersion> versions) {
  const bool is_for_peer = is_xlfs_ || !place.key.starts_with(keys::kRecordPrefix);
  Work work{.place = place, .all_removals = true, .since = clock_.now(), .count = 0};
  for (const ObjectVersion& version : versions) {
    const bool hidden = marks::is_hidden(version);
    if ((!is_for_peer && !hidden) || !receipts_.is_owed(place, version)) continue;
    ++work.count;
    work.since = std::min(work.since, version.stamp);
    if (!hidden) work.size_bytes += version.size_bytes;
  }
  return work.count > 0 ? std::optional(work) : std::nullopt;
}

// Gives where the next page starts, or nothing after the last.
Result<std::optional<Place>> PeerLink::walk_page(const Place& after, std::vector<Work>& works) {
  const std::vector<BucketInfo> buckets = XLFS_TRY(store_.buckets());
  const auto bucket = std::find_if(buckets.begin(), buckets.end(), [&](const BucketInfo& info) {
    return info.name >= after.bucket;
  });
  if (bucket == buckets.end()) return std::optional<Place>();
  Place reached = bucket->name == after.bucket ? after : Place{bucket->name};
  if (reached.key.empty()) works.push_back({.place = reached, .since = bucket->created_at});

  size_t visited = 0;
  bool more = false;
  const auto visit = [&](std::string_view key, std::span<const ObjectVersion> versions) {
    reached.key = key;
    if (auto work = work_for(reached, versions)) works.push_back(std::move(*work));
    more = ++visited == kKeysPerWalkStep || works.size() >= kChangesAtOnce;
    return !more;
  };
  const auto walked = store_.walk(bucket->name, "", std::string(reached.key), visit);
  if (!walked && !walked.is(ErrorCode::kNoSuchBucket)) return walked.error();
  if (more) return std::optional(reached);
  if (bucket + 1 == buckets.end()) return std::optional<Place>();
  return std::optional(Place{(bucket + 1)->name});
}

bool PeerLink::continue_walk() {
  std::unique_lock lock(mutex_);
  const std::optional<Place> after = progress_.walk;
  const bool again =
      !after && progress_.overflowed && (progress_.has_room() || steady_clock::now() >= next_walk_);
  const bool waits = progress_.will_have_room();
  lock.unlock();
  if (again) begin_walk(true);
  if (!after || waits) return again;

  std::vector<Work> works;
  const auto next = walk_page(*after, works);
  note_local_error(next ? Result<void>() : next.error());
  if (!next || !dispatch(std::move(works))) return false;
  lock.lock();
  progress_.walk = *next;
  changed_.notify_all();
  return true;
}

void PeerLink::requeue(const Place& place, std::span<const ObjectVersion> versions) {
  const auto work = work_for(place, versions);
  if (!work) return;
  const BatchId end = store_.last_batch();
  const std::lock_guard lock(mutex_);
  // While the cursor or a walk has ground to cover, it may be about to send this in its turn.
  if (progress_.cursor < end || progress_.walk || dispatching_ || progress_.holds(place)) return;
  progress_.set_aside(*work, {Verdict::Kind::kTooSlow}, steady_clock::now());
  changed_.notify_all();
}

void PeerLink::write_receipts() {
  if (const auto written = receipts_.write_some(); !written) {
    logger_.warn(
        concat("cannot mark what ", settings_.site.name, " has: ", written.error().message));
  }
}

void PeerLink::save() {
  std::unique_lock lock(mutex_);
  const BatchId cursor = progress_.cursor;
  std::string state = progress_.encode();
  lock.unlock();
  // Once the cursor is saved, only the scanner would come back to a mark that was not written.
  for (size_t left = receipts_.unwritten_keys(); left > 0 && receipts_.unwritten_keys() > 0;
       --left) {
    write_receipts();
  }
  if (state == saved_) return;
  if (const auto saved = store_.save_state(state_name(settings_.site.id), state); !saved) {
    logger_.debug(concat("cannot save the cursor of a peer: ", saved.error().message));
    return;
  }
  saved_ = std::move(state);
  saved_cursor_ = cursor;
  settings_.on_saved();
}

bool PeerLink::wait_for(BatchId batch, Progress::Instant deadline) {
  std::unique_lock lock(mutex_);
  if (progress_.cursor < batch) {
    woken_ = true;
    changed_.notify_all();
  }
  return changed_.wait_until(lock, deadline, [&] { return progress_.covers(batch); });
}

BatchId PeerLink::superseded_until() {
  const std::lock_guard lock(mutex_);
  return superseded_until_;
}

PeerStatus PeerLink::status() {
  PeerStatus status{settings_.site.name, settings_.site.url, settings_.site.id};
  // Work moves from the log to the list, so reading them in this order never misses any.
  const bool counted = tally_.describe(status);
  status.sent_count = sent_count_;
  status.sent_bytes = client_.sent_bytes();
  const std::lock_guard lock(mutex_);
  status.online = online_;
  status.last_online = last_online_;
  status.last_error = printable(peer_error_.empty() ? local_error_ : peer_error_);
  progress_.describe(status);
  status.caught_up = counted && !status.walking && status.owed_count == 0;
  return status;
}

}  // namespace xlfs
