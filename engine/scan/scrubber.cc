#include "engine/scan/scrubber.h"

#include <algorithm>

#include "engine/heal/heal_sums.h"

namespace xlfs {
namespace {

using std::chrono::milliseconds;
using std::chrono::nanoseconds;
using FloatSeconds = std::chrono::duration<double>;

constexpr std::string_view kScrubStateName = "scrub";
constexpr auto kScrubSaveInterval = 1min;
constexpr auto kLookInterval = 1s;
constexpr auto kPauseAfterError = 10s;
// A new site has nothing worth scrubbing, and may be busy being filled.
constexpr milliseconds kFirstPassDelay = 10min;
constexpr milliseconds kLeastGrace = 1h;

// A pass aims to take this share of the period, which leaves room for downtime and growth.
constexpr double kShareOfPeriod = 0.25;
constexpr double kLeastBytesPerS = 16.0 * kMiB;
// What a key counts for besides its bytes, because each drive has to seek to it.
constexpr uint64_t kKeyCostBytes = 64 * kKiB;
// Shorter rests are saved up, since each costs a context switch.
constexpr auto kShortestScrubRest = 20ms;

constexpr size_t kMaxLostKeys = 1000;
constexpr std::chrono::seconds kFirstRetryPause = 10s;
constexpr std::chrono::seconds kLongestLostPause = 6h;

bool has_drive_in(const StoreStatus& status, DriveStatus::State state) {
  return std::ranges::count(status.drives, state, &DriveStatus::state) > 0;
}

// How much a pass has to read. Versions that share parts make this too high, and the pass quicker.
double estimate_bytes(const StoreStatus& status, const std::optional<Usage>& usage) {
  double used = 0;
  for (const DriveStatus& drive : status.drives)
    used += static_cast<double>(drive.total_bytes - drive.free_bytes);
  if (!usage) return used;
  const BucketUsage total = usage->total();
  // Parity at most doubles the bytes.
  return std::min(used, 2 * static_cast<double>(total.total_bytes)) +
         static_cast<double>(total.versions + total.delete_markers) * kKeyCostBytes;
}

}  // namespace

Scrubber::Scrubber(LocalStore& store, const Clock& clock, const Logger& logger,
                   std::optional<milliseconds> period)
    : store_(store), clock_(clock), logger_(logger), period_(period) {
  // If the state is lost, a new pass starts from the beginning.
  if (const auto bytes = store_.load_state(kScrubStateName))
    state_ = ScrubState::decode(*bytes).value_or(ScrubState());
  memory_.done = state_.begun_part;
}

void Scrubber::start() {
  if (!period_) return;
  thread_ = std::jthread([this] {
    for (nanoseconds pause{}; rest(pause);) {
      const Result<void> ran = run_due();
      pause = std::min<nanoseconds>(ran ? kLookInterval : kPauseAfterError, *period_);
      const std::lock_guard lock(mutex_);
      const std::string error = ran || stopping_ ? "" : ran.error().message;
      if (std::exchange(error_, error) != error && !error.empty())
        logger_.warn("the scrub will go on later: ", error);
    }
  });
}

void Scrubber::request_stop() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  wake_.notify_all();
}

void Scrubber::stop() {
  request_stop();
  if (thread_.joinable()) thread_.join();
}

ScrubStatus Scrubber::status() {
  const std::lock_guard lock(mutex_);
  ScrubStatus status{period_, state_.running, state_.last, false, error_, 0, totals_};
  for (const auto& [name, versions] : state_.lost) status.versions_lost += versions;
  status.totals.versions_lost = status.versions_lost;
  if (!period_) status.running.reset();
  if (period_ && (state_.last || state_.running)) {
    const Timestamp since = state_.last ? state_.last->ended_at : state_.running->started_at;
    status.is_overdue = clock_.now() - since > *period_ + std::max(*period_ / 2, kLeastGrace);
  }
  return status;
}

void Scrubber::note_deep_heal(const HealReport& report) {
  std::unique_lock lock(mutex_);
  if (state_.lost.empty() && (!period_ || report.lost.empty())) return;
  state_.lost.clear();
  for (const LostVersion& lost : report.lost) {
    if (period_ && state_.lost.size() < kMaxLostKeys) ++state_.lost[{lost.bucket, lost.key}];
  }
  has_unsaved_news_ = true;
  lock.unlock();
  // Otherwise the scrub's own thread does this.
  if (!period_) save();
}

void Scrubber::save() {
  std::unique_lock lock(mutex_);
  const std::string bytes = state_.encode();
  has_unsaved_news_ = false;
  lock.unlock();
  // If the place is not saved, the next run only repeats some work.
  const Result<void> saved = store_.save_state(kScrubStateName, bytes);
  if (!saved) logger_.debug("cannot save the scrub's place: ", saved.error().message);
}

Result<void> Scrubber::rest(nanoseconds time) {
  std::unique_lock lock(mutex_);
  if (!wake_.wait_for(lock, time, [this] { return stopping_.load(); })) return {};
  return Error(ErrorCode::kUnavailable, "the scrub was stopped");
}

Result<void> Scrubber::look_at_site() {
  StoreStatus status = store_.status();
  // Giving the drive its redundancy back is more urgent.
  for (; has_drive_in(status, DriveStatus::State::kHealing); status = store_.status()) {
    {
      const std::lock_guard lock(mutex_);
      error_ = "it waits for a drive to be healed";
    }
    XLFS_TRY(rest(kLookInterval));
  }
  const double planned_s = FloatSeconds(*period_).count() * kShareOfPeriod;
  bytes_per_s_ =
      std::max(estimate_bytes(status, store_.usage().usage()) / planned_s, kLeastBytesPerS);
  worked_since_ = looked_at_ = steady_now();
  const std::lock_guard lock(mutex_);
  error_.clear();
  if (state_.running && (has_drive_in(status, DriveStatus::State::kOffline) ||
                         has_drive_in(status, DriveStatus::State::kUnformatted)))
    state_.running->missed_drives = true;
  return {};
}

Result<void> Scrubber::pace(uint64_t bytes) {
  const nanoseconds worked = steady_now() - worked_since_;
  const auto allowed = std::chrono::duration_cast<nanoseconds>(
      FloatSeconds(static_cast<double>(bytes) / bytes_per_s_));
  // Reads take longer while users keep the drives busy, and the scrub then rests longer too.
  rest_owed_ += std::max(allowed - worked, worked);
  {
    const std::lock_guard lock(mutex_);
    state_.begun_part = memory_.done;
  }
  XLFS_TRY(rest(rest_owed_ >= kShortestScrubRest ? std::exchange(rest_owed_, {}) : 0ns));
  if (steady_now() - saved_at_ > kScrubSaveInterval) {
    saved_at_ = steady_now();
    save();
  }
  if (steady_now() - looked_at_ > kLookInterval) XLFS_TRY(look_at_site());
  worked_since_ = steady_now();
  return {};
}

Result<HealCounts> Scrubber::heal(const Name& name, ScrubMemory* memory) {
  const auto on_read = [this, memory](uint64_t bytes) {
    {
      const std::lock_guard lock(mutex_);
      totals_.bytes_checked += bytes;
      if (memory != nullptr) state_.running->counts.bytes_checked += bytes;
    }
    return pace(bytes);
  };
  auto healed = store_.heal_key(name.first, name.second,
                                {true, [this] { return stopping_.load(); }, on_read, memory});
  HealReport report = healed.is(ErrorCode::kNoSuchBucket) ? HealReport() : XLFS_TRY(healed);
  // A fetch that was cut short is no loss.
  XLFS_TRY(rest({}));
  const std::string path = concat(name.first, "/", name.second);
  if (report.counts.keys_healed != 0) logger_.warn("the scrub has mended ", path);
  for (const LostVersion& lost : report.lost)
    logger_.error("a version of ", path, " cannot be rebuilt: ", lost.reason);

  // on_read has counted these already.
  report.counts.bytes_checked = 0;
  const std::lock_guard lock(mutex_);
  add_counts(totals_, report.counts);
  const bool was_lost = state_.lost.erase(name) > 0;
  if (report.counts.versions_lost > 0 && state_.lost.size() < kMaxLostKeys)
    state_.lost[name] = report.counts.versions_lost;
  has_unsaved_news_ = has_unsaved_news_ || was_lost != state_.lost.contains(name);
  return report.counts;
}

Result<void> Scrubber::scrub_key(const Name& name) {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(state_.begun_key, name.second) != name.second) memory_.done.reset();
  }
  const HealCounts counts = XLFS_TRY(heal(name, &memory_));
  memory_.done.reset();
  {
    const std::lock_guard lock(mutex_);
    add_counts(state_.running->counts, counts);
    state_.done = name;
    state_.begun_key.clear();
  }
  return pace(kKeyCostBytes);
}

Result<void> Scrubber::scrub_bucket(const std::string& bucket) {
  std::unique_lock lock(mutex_);
  if (bucket < state_.done.first) return {};
  if (bucket != state_.done.first) state_.done = {bucket, ""};
  const std::string after = state_.done.second;
  lock.unlock();
  Result<void> scrubbed;
  const Result<void> walked = store_.walk_all(bucket, after, [&](std::string_view key, auto) {
    scrubbed = scrub_key({bucket, std::string(key)});
    return scrubbed.ok();
  });
  return walked || walked.is(ErrorCode::kNoSuchBucket) ? scrubbed : walked;
}

Result<bool> Scrubber::is_pass_due() {
  const Timestamp now = clock_.now();
  std::unique_lock lock(mutex_);
  if (state_.running) return true;
  // A pass that is dated in the future shows that the clock has been set back.
  if (state_.last)
    return now - state_.last->started_at >= *period_ || now < state_.last->started_at;
  lock.unlock();
  return std::ranges::any_of(XLFS_TRY(store_.buckets()), [&](const BucketInfo& bucket) {
    return bucket.created_at <= now - std::min(*period_, kFirstPassDelay);
  });
}

Result<void> Scrubber::run_pass() {
  std::unique_lock lock(mutex_);
  if (!state_.running) state_.running = ScrubPass{clock_.now()};
  lock.unlock();
  XLFS_TRY(look_at_site());
  // Its name sorts before all others.
  XLFS_TRY(scrub_bucket(std::string(keys::kSystemBucket)));
  for (const BucketInfo& bucket : XLFS_TRY(store_.buckets())) XLFS_TRY(scrub_bucket(bucket.name));

  memory_ = {};
  retried_at_ = clock_.now();
  retry_pause_ = kFirstRetryPause;
  lock.lock();
  state_.last = std::exchange(state_.running, {});
  state_.last->ended_at = clock_.now();
  state_.done = {};
  has_unsaved_news_ = true;
  const HealCounts& counts = state_.last->counts;
  logger_.info("the scrub has checked ", counts.keys_checked, " keys and mended ",
               counts.keys_healed);
  return {};
}

// A peer may have come back since, or the file may have been removed.
Result<void> Scrubber::retry_lost() {
  if (std::chrono::abs(clock_.now() - retried_at_) < retry_pause_) return {};
  std::unique_lock lock(mutex_);
  const auto lost = state_.lost;
  lock.unlock();
  if (lost.empty()) return {};
  XLFS_TRY(look_at_site());
  for (const auto& [name, versions] : lost) XLFS_TRY(heal(name, nullptr));
  retried_at_ = clock_.now();
  retry_pause_ = std::clamp(2 * retry_pause_, kFirstRetryPause, kLongestLostPause);
  return {};
}

Result<void> Scrubber::run_due() {
  if (!period_) return {};
  const std::lock_guard running(run_mutex_);
  saved_at_ = steady_now();
  const uint64_t checked_bytes = status().totals.bytes_checked;
  Result<void> ran = XLFS_TRY(is_pass_due()) ? run_pass() : Result<void>();
  if (ran) ran = retry_lost();
  std::unique_lock lock(mutex_);
  state_.begun_part = memory_.done;
  // Nothing is written while nothing happens, so that idle disks can rest.
  const bool has_moved = state_.running && totals_.bytes_checked != checked_bytes;
  const bool has_news = has_unsaved_news_ || has_moved;
  lock.unlock();
  if (has_news) save();
  return ran;
}

}  // namespace xlfs
