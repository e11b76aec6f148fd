#include "fusefs/admin/safeguards.h"

#include <unistd.h>

#include "engine/base/duration.h"
#include "engine/base/sleep.h"
#include "engine/base/time_format.h"
#include "fusefs/config/quantities.h"

namespace xlfs {
namespace {

constexpr auto kScheduleTick = 250ms;
constexpr auto kScheduleRetry = 10s;
constexpr auto kSampleEvery = 2s;
constexpr auto kSaveEvery = 1min;
constexpr auto kTidyCheck = 1s;
constexpr auto kTidyAtLeastEvery = 10min;
// A snapshot may wait for a backup this long, or for one period of the schedule if that is longer.
constexpr std::chrono::milliseconds kBackupPatience = 1h;
constexpr std::chrono::milliseconds kLeastIndexAge = 24h;

std::string whole_second(Timestamp time) {
  return format_rfc3339(std::chrono::floor<std::chrono::seconds>(time));
}

BackupWiring backup_wiring(const Safeguards::Wiring& wiring) {
  const SiteConfig& config = wiring.config;
  return {
      wiring.store,
      wiring.index,
      wiring.clock,
      wiring.logger,
      {config.uid.value_or(geteuid()), config.gid.value_or(getegid()), config.umask},
      config.master_key ? std::optional(backup::BackupCipher(*config.master_key)) : std::nullopt,
      config.outage_wait,
      config.master_key ? config.master_key->retired : std::vector<MasterKey>()};
}

}  // namespace

Safeguards::Safeguards(const Wiring& wiring) : wiring_(wiring), backups_(backup_wiring(wiring)) {}

void Safeguards::start() {
  threads_.emplace_back(std::bind_front(&Safeguards::keep_books, this));
  if (config_.read_only()) return;
  threads_.emplace_back(std::bind_front(&Safeguards::keep_tidy, this));
  threads_.emplace_back(std::bind_front(&KeyRotation::run, &rotation_));
  if (config_.snapshots) threads_.emplace_back(std::bind_front(&Safeguards::keep_schedule, this));
}

void Safeguards::stop() {
  if (threads_.empty()) return;
  for (std::jthread& thread : threads_) thread.request_stop();
  threads_.clear();
  note("take a measurement", sample());
  note("save the measurements", measurements_.save(true));
  note("save the count of lost files", bursts_.save());
}

void Safeguards::note(std::string_view what, const Result<void>& done) const {
  if (!done) wiring_.logger.debug("cannot ", what, ": ", done.error().message);
}

Result<void> Safeguards::sample() {
  return measurements_.sample(
      [this] { return std::pair(wiring_.replicator.statuses(), wiring_.replicator.written()); });
}

void Safeguards::keep_schedule(const std::stop_token& stop) {
  for (std::chrono::milliseconds pause{}; sleep_unless_stopped(stop, pause);) {
    const Result<void> taken = keeper_.take_if_due(*config_.snapshots, config_.snapshot_lock);
    const auto good = bursts_.last_good_snapshot();
    note("thin the snapshots", keeper_.thin(*config_.snapshots, [&](const Snapshot& one) {
      return (good && good->id == one.id) || backups_.need(one);
    }));
    pause = taken
                ? kScheduleTick
                : std::min<std::chrono::milliseconds>(kScheduleRetry, config_.snapshots->period());
    const std::lock_guard lock(mutex_);
    const std::string error = taken ? "" : taken.error().message;
    if (std::exchange(schedule_error_, error) != error && !taken)
      wiring_.logger.warn("cannot take a snapshot: ", error);
  }
}

void Safeguards::keep_books(const std::stop_token& stop) {
  SteadyTime saved_at = steady_now();
  do {
    note("take a measurement", sample());
    const bool is_due = steady_now() >= saved_at + kSaveEvery;
    note("save the count of lost files", bursts_.save(!is_due));
    if (!is_due) continue;
    saved_at = steady_now();
    note("save the measurements", measurements_.save(false));
  } while (sleep_unless_stopped(stop, kSampleEvery));
}

Timestamp Safeguards::oldest_comparison() {
  Timestamp oldest = clock_.now() - std::max(config_.history.value_or(0ms), kLeastIndexAge);
  const auto reach = [&oldest](const Snapshot& snapshot) {
    for (const auto& [site, cut] : snapshot.cuts) oldest = std::min(oldest, cut.at);
  };
  for (const Snapshots all = store_.snapshots(); const Snapshot& snapshot : *all) reach(snapshot);
  for (const BackupStatus& backup : backups_.statuses()) {
    if (backup.state.progress.snapshot) reach(*backup.state.progress.snapshot);
  }
  return oldest - kGreatestSkew;
}

void Safeguards::keep_tidy(const std::stop_token& stop) {
  const auto go_on = [&stop]() -> Result<void> {
    return stop.stop_requested() ? Error(ErrorCode::kUnavailable, "the site is stopping")
                                 : Result<void>();
  };
  Snapshots seen;
  SteadyTime condensed_at = steady_now();
  for (SteadyTime tidied_at = condensed_at; sleep_unless_stopped(stop, kTidyCheck);) {
    const bool has_changed = std::exchange(seen, store_.snapshots()) != seen;
    if (steady_now() >= condensed_at + kSaveEvery) {
      condensed_at = steady_now();
      note("start the change index", wiring_.index.start());
      note("condense the change log", wiring_.index.condense(oldest_comparison()));
      const auto measured =
          seen->empty() ? std::map<Uuid, uint64_t>() : sizes_.measure(false, go_on);
      if (!measured) note("measure the snapshots", measured.error());
    }
    if (!has_changed && steady_now() < tidied_at + kTidyAtLeastEvery) continue;
    tidied_at = steady_now();
    note("finish removing a bucket", keeper_.clear_removed_buckets());
  }
}

bool Safeguards::is_snapshot_overdue() {
  if (!config_.snapshots) return false;
  const auto whole = whole_snapshots(store_.snapshots());
  const Timestamp newest = whole.empty() ? Timestamp() : whole.back()->taken_at;
  // A site that has just started has had no time to take one, or to get one from its peer.
  const auto period = config_.snapshots->period();
  return clock_.now() > newest + 2 * period &&
         steady_now() > wiring_.began + std::min<std::chrono::milliseconds>(2 * period, 1min);
}

bool Safeguards::is_overdue(const BackupStatus& backup) const {
  const auto patience =
      std::max(kBackupPatience, config_.snapshots ? config_.snapshots->period() : 0ms);
  const auto since = backup.state.progress.snapshot ? backup.waiting_since : backup.state.added_at;
  return since && clock_.now() > std::max(*since, backup.state.added_at) + patience;
}

std::vector<std::string> Safeguards::warnings() {
  std::vector<std::string> lines;
  if (std::string line = rotation_.warning(); !line.empty()) lines.push_back(std::move(line));
  const Timestamp now = clock_.now();
  if (const auto burst = bursts_.burst()) {
    const auto good = bursts_.last_good_snapshot();
    lines.push_back(concat(
        "a burst of rewrites and deletions has hit ", format_count(burst->losses, "file"),
        " since ", whole_second(burst->began), ", where the busiest hour had ", burst->habit, "; ",
        good ? "the last snapshot before it is " + good->name : "no snapshot is from before it",
        "; see `xlfs diff`, and if all is well run `xlfs status --dismiss-burst`"));
  }
  const Snapshots all = store_.snapshots();
  for (const Snapshot& one : *all) {
    if (one.state == Snapshot::State::kDamaged)
      lines.push_back(
          concat("the record of the snapshot ", one.name,
                 " cannot be read, so no older version can be removed; delete that snapshot"));
  }
  if (is_snapshot_overdue()) {
    const auto whole = whole_snapshots(all);
    const Snapshot* const newest = whole.empty() ? nullptr : whole.back().get();
    const std::lock_guard lock(mutex_);
    lines.push_back(concat(
        "a snapshot is overdue: ",
        newest != nullptr
            ? concat("the last, ", newest->name, ", is ", format_age(newest->taken_at, now), " old")
            : "there is none",
        !schedule_error_.empty()
            ? ", and the next has failed: " + schedule_error_
            : "; a passive or read-only site takes none, so check the active one"));
  }
  for (const BackupStatus& backup : backups_.statuses()) {
    const auto& progress = backup.state.progress;
    const std::string reached =
        progress.snapshot
            ? concat("its last snapshot is ", format_age(progress.snapshot->taken_at, now), " old")
            : "it has no snapshot yet";
    if (!backup.error.empty()) {
      lines.push_back(concat("the backup ", backup.name,
                             is_overdue(backup) ? " is overdue" : " is failing", ", and ", reached,
                             ": ", backup.error));
    } else if (is_overdue(backup)) {
      lines.push_back(concat("the backup ", backup.name, " is overdue, and ", reached,
                             "; see `xlfs backup list`"));
    }
    if (!progress.unread.empty())
      lines.push_back(concat(
          "the backup ", backup.name, " lacks ", format_count(progress.unread.size(), "file"),
          " that cannot be read here, such as ", printable(*progress.unread.begin())));
    if (progress.starts_over)
      lines.push_back(concat("the backup ", backup.name,
                             " is damaged, and has yet to be stored again; run `xlfs backup run`"));
  }
  if (const Json drill = measurements_.last_drill();
      drill.is_object() && drill.value("succeeded", true) == false)
    lines.push_back(concat("the last drill, at ", to_the_second(drill.at("started")),
                           ", failed; mend the cause and run `xlfs drill` again"));
  return lines;
}

}  // namespace xlfs
