#pragma once

#include <thread>

#include "fusefs/admin/burst_watch.h"
#include "fusefs/admin/key_rotation.h"
#include "fusefs/admin/measurements.h"
#include "fusefs/admin/snapshot_sizes.h"
#include "fusefs/backup/backups.h"
#include "fusefs/config/site_config.h"
#include "fusefs/history/snapshot_keeper.h"
#include "peersync/replication/replicator.h"

namespace xlfs {

// Builds what guards a site against mistakes and intruders, and does their periodic work: scheduled
// snapshots, backups, the watch for bursts, the report's measurements and the rotation of the
// master key. Thread-safe.
class Safeguards {
 public:
  // The references must outlive this object.
  struct Wiring {
    const SiteConfig& config;
    LocalStore& store;
    ChangeIndex& index;
    Volume& volume;
    Replicator& replicator;
    const Clock& clock;
    const Logger& logger;
    // When the daemon started, by both clocks.
    Timestamp started_at;
    SteadyTime began;
  };

  explicit Safeguards(const Wiring& wiring);
  // Call this once replication has started, and stop() before it stops.
  void start();
  void stop();

  SnapshotKeeper& snapshots() { return keeper_; }
  SnapshotSizes& sizes() { return sizes_; }
  Backups& backups() { return backups_; }
  BurstWatch& bursts() { return bursts_; }
  ChangeIndex& index() { return wiring_.index; }
  Measurements& measurements() { return measurements_; }
  // Brings the measurements up to date.
  Result<void> sample();

  // What needs a person.
  std::vector<std::string> warnings();
  bool is_snapshot_overdue();
  bool is_overdue(const BackupStatus& backup) const;

 private:
  void keep_schedule(const std::stop_token& stop);
  void keep_books(const std::stop_token& stop);
  void keep_tidy(const std::stop_token& stop);
  // The change index must reach back to this time.
  Timestamp oldest_comparison();
  void note(std::string_view what, const Result<void>& done) const;

  const Wiring wiring_;
  const SiteConfig& config_ = wiring_.config;
  LocalStore& store_ = wiring_.store;
  const Clock& clock_ = wiring_.clock;
  SnapshotKeeper keeper_{{store_, wiring_.volume, wiring_.replicator, clock_}};
  SnapshotSizes sizes_{store_, wiring_.index};
  BurstWatch bursts_{store_, clock_};
  Measurements measurements_{store_, clock_, wiring_.started_at, wiring_.began};
  Backups backups_;
  KeyRotation rotation_{{config_, store_, std::bind_front(&LocalStore::reseal, &store_),
                         wiring_.volume, backups_, wiring_.logger}};
  std::mutex mutex_;
  // Why the last scheduled snapshot failed, or "".
  std::string schedule_error_;
  std::vector<std::jthread> threads_;
};

}  // namespace xlfs
