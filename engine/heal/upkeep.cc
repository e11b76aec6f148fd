#include "engine/heal/upkeep.h"

#include "engine/drive/ballast.h"
#include "engine/heal/heal_pass.h"
#include "engine/heal/heal_sums.h"
#include "engine/heal/index_upkeep.h"

namespace xlfs {
namespace {

constexpr size_t kMaxQueuedHeals = 10'000;
constexpr std::chrono::milliseconds kWatchInterval = 1s;
constexpr std::chrono::milliseconds kHealInterval = 250ms;
constexpr std::chrono::milliseconds kIndexBuildTurn = 1s;
constexpr std::chrono::milliseconds kTrimInterval = 5s;
constexpr std::chrono::milliseconds kLeastTrimInterval = 100ms;
constexpr std::chrono::seconds kLongestRetryPause = 5min;
constexpr std::chrono::seconds kUnfinishedHealPause = 1h;

// Healing a key takes about as long as healing this much data.
double work_of(uint64_t keys, uint64_t bytes) {
  constexpr double kBytesPerKey = 128 * kKiB;
  return static_cast<double>(keys) * kBytesPerKey + static_cast<double>(bytes);
}

}  // namespace

void HealQueue::add(SetId set, const std::string& path) {
  const std::lock_guard lock(mutex_);
  if (paths_[set].size() < kMaxQueuedHeals) paths_[set].insert(path);
}

std::set<std::string> HealQueue::take(SetId set) {
  const std::lock_guard lock(mutex_);
  return std::exchange(paths_[set], {});
}

Upkeep::Upkeep(const CommitLog::Wiring& store, CommitLog& log,
               const BySet<KeyHealer::Wiring>& healing, HealQueue& queue,
               const LocalStoreOptions& options)
    : store_(store), log_(log), queue_(queue), options_(options) {
  for (const auto& [id, wiring] : healing) sets_.emplace(id, Set{wiring});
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
      keep_fault_records();
    } while (sleep_unless_stopped(kWatchInterval));
    keep_fault_records();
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
  for (Roster* set : store_.pools.sets())
    set->drives().run(set->drives().online(), [](Drive& drive, int) { return lay_ballast(drive); });
}

void Upkeep::keep_fault_records() {
  for (Roster* set : store_.pools.sets()) set->drives().keep_fault_records();
}

Result<void> Upkeep::flush_and_trim() {
  XLFS_TRY(log_.flush_and_trim());
  lay_all_ballast();
  return {};
}

void Upkeep::watch_set(Set& set, Roster::AdoptEmpty adopt_empty, bool retry_all,
                       std::vector<std::string>& adopted) {
  Roster& roster = set.healing.set;
  DriveSet& drives = roster.drives();
  roster.check_online_drives();
  // Drives that know their position claim it before empty ones are given what is left.
  for (const auto round : {Roster::AdoptEmpty::kNo, adopt_empty}) {
    for (const int position : drives.all() - drives.online()) {
      const bool is_empty = roster.is_unformatted(position);
      const auto now = steady_now();
      Retry& retry = set.retries[position];
      if (round != Roster::AdoptEmpty::kNo && !is_empty) continue;
      if (!retry_all && now < retry.not_before) continue;
      const std::optional<int> place = log_.readmit(roster, position, round, set.healing.locks);
      if (!place) continue;
      if (round != Roster::AdoptEmpty::kNo) adopted.push_back(drives.drive(*place).name());
      const bool relapsed = now - retry.admitted_at < retry.pause + 1min;
      retry.pause = relapsed ? std::min(2 * retry.pause + 1s, kLongestRetryPause) : 0s;
      retry.admitted_at = now;
      retry.not_before = now + retry.pause;
    }
  }
}

std::vector<std::string> Upkeep::watch_drives(Roster::AdoptEmpty adopt_empty, bool retry_all) {
  const std::lock_guard lock(watch_mutex_);
  std::vector<std::string> adopted;
  for (auto& [id, set] : sets_) watch_set(set, adopt_empty, retry_all, adopted);
  store_.staging.measure();
  return adopted;
}

bool Upkeep::heals_unasked(const Set& set) const {
  return options_.heals_minios_drives || set.healing.reader.electorate().verified;
}

uint64_t Upkeep::count_admissions() const {
  uint64_t count = 0;
  for (Roster* set : store_.pools.sets()) {
    for (const uint64_t times : set->drives().admissions()) count += times;
  }
  return count;
}

Result<void> Upkeep::heal_queued_keys(Set& set, const std::function<bool()>& cancelled) {
  KeyHealer healer(set.healing, {true, cancelled});
  for (const std::string& path : queue_.take(set.healing.set.id())) {
    if (!cancelled() && heals_unasked(set)) XLFS_TRY(healer.heal(path));
  }
  if (healer.report().counts.keys_healed != 0) {
    store_.logger.warn("healed ", healer.report().counts.keys_healed,
                       " keys that reads found damaged");
  }
  return {};
}

Result<void> Upkeep::heal_drives(Set& set, const std::function<bool()>& cancelled) {
  HealReport report;
  if (set.healing.reader.electorate().verified) {
    report = XLFS_TRY(catch_up(set.healing, {false, cancelled}));
    {
      const std::lock_guard lock(mutex_);
      set.rebuilding_since = steady_now();
      set.rebuilding_from = set.healing.set.heal_places();
    }
    // A drive that has come online must not wait for the rebuild of another, which can go on
    // later.
    const auto yields = [&, before = count_admissions()] {
      return cancelled() || count_admissions() != before;
    };
    if (set.healing.set.drives().admissions() != set.admissions_at_heal) return {};
    add_report(report, XLFS_TRY(rebuild(set.healing, {false, yields})));
  } else {
    report = XLFS_TRY(heal_everything(set.healing, {false, cancelled}, {}));
  }
  set.heal_not_before = steady_now() + kUnfinishedHealPause;
  store_.logger.info("checked ", report.counts.keys_checked, " keys and healed ",
                     report.counts.keys_healed);
  if (report.counts.versions_lost != 0) {
    store_.logger.error(report.counts.versions_lost,
                        " versions cannot be rebuilt; xlfs heal lists them");
  }
  return {};
}

Result<void> Upkeep::heal_what_is_due(bool retry_now) {
  const std::lock_guard lock(heal_mutex_);
  const auto cancelled = [this] { return stopping_ || heals_asked_ > 0; };
  for (auto& [id, set] : sets_) XLFS_TRY(heal_queued_keys(set, cancelled));
  // Drives that cannot be read now are reported elsewhere, and the count goes on in a later
  // round.
  std::ignore = log_.count_usage(cancelled);

  // By the number of drives to spare, so that the least protected set goes first.
  std::multimap<int, Set*> due;
  for (auto& [id, set] : sets_) {
    const DriveSet& drives = set.healing.set.drives();
    const bool can_verify =
        !set.healing.reader.electorate().verified && drives.online() == drives.all();
    const bool is_resting =
        drives.admissions() == set.admissions_at_heal && steady_now() < set.heal_not_before;
    if (heals_unasked(set) && (can_verify || !(drives.online() - drives.current()).empty()) &&
        (retry_now || !is_resting))
      due.emplace(drives.current().count() - drives.data_shards(), &set);
  }
  for (const auto& [spare, set] : due) {
    set->admissions_at_heal = set->healing.set.drives().admissions();
    set->heal_not_before = steady_now() + kLongestRetryPause;
    Result<void> healed = heal_drives(*set, cancelled);
    if (healed.is(ErrorCode::kUnavailable)) set->heal_not_before = {};
    XLFS_TRY(healed);
  }
  // The build takes turns with the jobs above. If it fails, it goes on in a later round.
  const SteadyTime end_of_turn = retry_now ? SteadyTime::max() : steady_now() + kIndexBuildTurn;
  log_.index().sweep_if_due();
  std::ignore =
      build_index(store_, log_, [&] { return cancelled() || steady_now() > end_of_turn; });
  return {};
}

Result<HealReport> Upkeep::heal_key(const std::string& path, const HealOptions& options) {
  HealReport report;
  for (const SetId id : store_.pools.sets_for(path)) {
    if (!heals_unasked(sets_.at(id)))
      return Error(ErrorCode::kReadOnly, "MinIO's drives are left as they are; mount without ro");
    KeyHealer healer(sets_.at(id).healing, options);
    XLFS_TRY(healer.heal(path));
    add_report(report, std::move(healer.report()));
  }
  report.counts.keys_checked = 1;
  return report;
}

HealEstimate Upkeep::estimate(SetId id, int position) {
  const HealPlace place = store_.pools.roster(id).heal_places()[position];
  const std::optional<Usage> usage = log_.usage().usage();
  if (place.whole_at || !usage) return {place.whole_at.has_value()};
  // Usage is not kept by set, so each is taken to have a share that fits the space it uses.
  double own_bytes = 0;
  double all_bytes = 0;
  for (const auto& [other, set] : sets_) {
    const Capacity capacity = store_.staging.of(other).space.capacity();
    const auto used = static_cast<double>(capacity.total_bytes - capacity.free_bytes + 1);
    all_bytes += used;
    if (other == id) own_bytes = used;
  }
  const BucketUsage total = usage->total();
  const double done = work_of(place.keys_done, place.bytes_done);
  const double all =
      std::max(work_of(total.objects, total.total_bytes) * own_bytes / all_bytes, done / 0.99 + 1);
  HealEstimate estimate{.fraction_done = done / all};

  const std::lock_guard lock(mutex_);
  const HealPlace& from = sets_.at(id).rebuilding_from[position];
  if (const double lately = done - work_of(from.keys_done, from.bytes_done); lately > 0) {
    const auto elapsed = steady_now() - sets_.at(id).rebuilding_since;
    estimate.time_left = std::chrono::ceil<std::chrono::seconds>(elapsed * ((all - done) / lately));
  }
  return estimate;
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
  for (auto& [id, set] : sets_) set.heal_not_before = {};
  if (stopping_) return Error(ErrorCode::kUnavailable, "the store is closing");
  std::vector<std::string> adopted = watch_drives(Roster::AdoptEmpty::kYes, true);
  const auto cancelled = [&] { return stopping_ || (options.cancelled && options.cancelled()); };
  HealReport report;
  const auto tell_progress = [&](HealCounts counts, std::string_view bucket, std::string_view key) {
    HealReport so_far{report.counts};
    add_report(so_far, {counts});
    if (progress) progress(so_far.counts, bucket, key);
  };
  for (auto& [id, set] : sets_) {
    HealReport own =
        XLFS_TRY(heal_everything(set.healing, {options.deep, cancelled}, tell_progress));
    add_report(report, std::move(own));
  }
  // A row that stays for now is only shown until its key is opened, or until the next heal.
  std::ignore = remove_rows_of_vanished_keys(store_, log_.index(),
                                             sets_.begin()->second.healing.locks, cancelled);
  report.adopted_drives = std::move(adopted);
  request_trim();
  return report;
}

}  // namespace xlfs
