#include "engine/heal/upkeep.h"

#include "engine/drive/ballast.h"
#include "engine/heal/heal_pass.h"

namespace xlfs {
namespace {

constexpr size_t kMaxQueuedHeals = 10'000;
constexpr std::chrono::milliseconds kWatchInterval = 1s;
constexpr std::chrono::milliseconds kHealInterval = 250ms;
constexpr std::chrono::milliseconds kTrimInterval = 5s;
constexpr std::chrono::milliseconds kLeastTrimInterval = 100ms;
constexpr std::chrono::seconds kLongestRetryPause = 5min;
constexpr std::chrono::seconds kUnfinishedHealPause = 1h;

}  // namespace

void HealQueue::add(const std::string& path) {
  const std::lock_guard lock(mutex_);
  if (paths_.size() < kMaxQueuedHeals) paths_.insert(path);
}

std::set<std::string> HealQueue::take() {
  const std::lock_guard lock(mutex_);
  return std::exchange(paths_, {});
}

bool Upkeep::sleep_unless_stopped(std::chrono::milliseconds time, bool* requested) {
  std::unique_lock lock(mutex_);
  wake_.wait_for(lock, time, [&] { return stopping_ || (requested != nullptr && *requested); });
  if (requested != nullptr) *requested = false;
  return !stopping_;
}

void Upkeep::request_trim() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(trim_requested_, true)) wake_.notify_all();
}

void Upkeep::start() {
  lay_all_ballast();
  threads_.emplace_back([this] {
    do {
      watch_drives(Roster::AdoptEmpty::kMountpointsOnly, false);
      drives_.keep_fault_records();
    } while (sleep_unless_stopped(kWatchInterval));
    drives_.keep_fault_records();
  });
  threads_.emplace_back([this] {
    while (sleep_unless_stopped(kHealInterval)) {
      const Result<void> healed = heal_what_is_due(false);
      if (!healed && !healed.is(ErrorCode::kUnavailable)) {
        store_.logger.warn("a heal did not finish: " + healed.error().message);
      }
    }
  });
  threads_.emplace_back([this] {
    // The cause of a failed flush is logged where it takes a drive offline.
    while (sleep_unless_stopped(kLeastTrimInterval) &&
           sleep_unless_stopped(kTrimInterval, &trim_requested_))
      std::ignore = flush_and_trim();
  });
}

void Upkeep::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  threads_.clear();
  const std::lock_guard no_heal(heal_mutex_);
}

void Upkeep::lay_all_ballast() {
  if (!options_.ballast) return;
  drives_.run(drives_.online(), [](Drive& drive, int) { return lay_ballast(drive); });
}

Result<void> Upkeep::flush_and_trim() {
  XLFS_TRY(healing_.log.flush_and_trim());
  lay_all_ballast();
  return {};
}

std::vector<std::string> Upkeep::watch_drives(Roster::AdoptEmpty adopt_empty, bool retry_all) {
  const std::lock_guard lock(watch_mutex_);
  store_.roster.check_online_drives();
  std::vector<std::string> adopted;
  // Drives that know their position claim it before empty ones are given what is left.
  for (const auto round : {Roster::AdoptEmpty::kNo, adopt_empty}) {
    for (const int position : drives_.all() - drives_.online()) {
      const bool is_empty = store_.roster.is_unformatted(position);
      const auto now = steady_now();
      Retry& retry = retries_[position];
      if (round != Roster::AdoptEmpty::kNo && !is_empty) continue;
      if (!retry_all && now < retry.not_before) continue;
      const std::optional<int> place = healing_.log.readmit(position, round, healing_.locks);
      if (!place) continue;
      if (round != Roster::AdoptEmpty::kNo) adopted.push_back(drives_.drive(*place).name());
      const bool relapsed = now - retry.admitted_at < retry.pause + 1min;
      retry.pause = relapsed ? std::min(2 * retry.pause + 1s, kLongestRetryPause) : 0s;
      retry.admitted_at = now;
      retry.not_before = now + retry.pause;
    }
  }
  store_.space.measure();
  return adopted;
}

bool Upkeep::heals_unasked() const {
  return options_.heals_minios_drives || healing_.reader.electorate().verified;
}

Result<void> Upkeep::heal_what_is_due(bool retry_now) {
  const std::lock_guard lock(heal_mutex_);
  const auto cancelled = [this] { return stopping_ || heals_asked_ > 0; };
  KeyHealer healer(healing_, {true, cancelled});
  for (const std::string& path : queue_.take()) {
    if (!cancelled() && heals_unasked()) XLFS_TRY(healer.heal(path));
  }
  if (healer.report().counts.keys_healed != 0) {
    store_.logger.warn("healed ", healer.report().counts.keys_healed,
                       " keys that reads found damaged");
  }

  // Drives that cannot be read now are reported elsewhere, and the count goes on in a later round.
  std::ignore = healing_.log.count_usage(cancelled);

  if (!heals_unasked()) return {};
  const bool can_verify =
      !healing_.reader.electorate().verified && drives_.online() == drives_.all();
  if (!can_verify && (drives_.online() - drives_.current()).empty()) return {};
  const auto admissions = drives_.admissions();
  if (!retry_now && admissions == admissions_at_heal_ && steady_now() < heal_not_before_) return {};
  admissions_at_heal_ = admissions;
  heal_not_before_ = steady_now() + kLongestRetryPause;
  const HealReport report = XLFS_TRY(heal_everything(healing_, {false, cancelled}, {}));
  heal_not_before_ = steady_now() + kUnfinishedHealPause;
  store_.logger.info("checked ", report.counts.keys_checked, " keys and healed ",
                     report.counts.keys_healed);
  if (report.counts.versions_lost != 0) {
    store_.logger.error(report.counts.versions_lost,
                        " versions cannot be rebuilt; xlfs heal lists them");
  }
  return {};
}

Result<void> Upkeep::run_once() {
  watch_drives(Roster::AdoptEmpty::kMountpointsOnly, true);
  XLFS_TRY(heal_what_is_due(true));
  return flush_and_trim();
}

Result<HealReport> Upkeep::heal(const HealOptions& options, const HealProgress& progress) {
  // An automatic heal gives way, since this one does all that it would.
  ++heals_asked_;
  const std::lock_guard lock(heal_mutex_);
  --heals_asked_;
  heal_not_before_ = {};
  if (stopping_) return Error(ErrorCode::kUnavailable, "the store is closing");
  std::vector<std::string> adopted = watch_drives(Roster::AdoptEmpty::kYes, true);
  const auto cancelled = [&] { return stopping_ || (options.cancelled && options.cancelled()); };
  HealReport report = XLFS_TRY(heal_everything(healing_, {options.deep, cancelled}, progress));
  report.adopted_drives = std::move(adopted);
  request_trim();
  return report;
}

}  // namespace xlfs
