#pragma once

#include <condition_variable>
#include <thread>

#include "fusefs/backup/backup_run.h"
#include "peersync/backup/backup_check.h"

namespace xlfs {

struct BackupStatus {
  std::string name;
  backup::BackupState state;
  // The snapshots that are still to be stored, and when the first of them was taken.
  size_t snapshots_waiting = 0;
  std::optional<Timestamp> waiting_since;
  // The snapshot that is being sent, or "", and how far that has got.
  std::string sending;
  uint64_t paths_done = 0;
  // Since the daemon started.
  uint64_t sent_bytes = 0;
  // Why the last run failed, or "".
  std::string error;
};

// One backup of a site. On a thread of its own it stores the newest snapshot, and from then on each
// later one in turn. After a failure it tries again, ever more slowly. Thread-safe.
class BackupJob {
 public:
  // What the wiring refers to must outlive the job.
  static Result<std::shared_ptr<BackupJob>> start(BackupWiring wiring, std::string name,
                                                  backup::BackupState state);
  // The key in the system bucket below which each backup's state is kept, under its name.
  static constexpr std::string_view kStateDirectory = "xlfs/backups/";

  // Ends the thread, and gives the state as it is then.
  backup::BackupState stop();
  Result<void> save();
  // As backup::store_earlier_keys(), for the keys of this backup.
  Result<void> store_earlier_keys();
  BackupStatus status();
  // Whether that snapshot is being stored, or is the next to be.
  bool needs(const Snapshot& snapshot);
  // Tries at once, and returns when the newest snapshot so far is stored, or a try has failed.
  // `go_on` is called now and then, and its error ends the wait.
  Result<void> await_stored(const std::function<Result<void>()>& go_on);
  // As backup::check_backup(). What it finds lost is sent again with the next snapshot.
  Result<backup::CheckReport> verify(
      const backup::ProblemSink& on_problem,
      const std::function<void(const backup::CheckReport&)>& progress);

 private:
  BackupJob(BackupWiring wiring, std::string name, backup::BackupState state,
            std::unique_ptr<backup::Destination> destination)
      : wiring_(std::move(wiring)),
        name_(std::move(name)),
        destination_(std::move(destination)),
        state_(std::move(state)) {}

  void run(const std::stop_token& stop);
  Result<void> store(const std::shared_ptr<const Snapshot>& snapshot);
  // Needs the mutex. Oldest first.
  std::vector<std::shared_ptr<const Snapshot>> waiting() const;

  // Its cipher has the earlier keys of this backup.
  const BackupWiring wiring_;
  const std::string name_;
  const std::unique_ptr<backup::Destination> destination_;
  std::atomic<uint64_t> paths_done_ = 0;
  // Held while the state is saved. Taken before `mutex_`.
  std::mutex save_mutex_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  backup::BackupState state_;
  std::string sending_;
  // The snapshot that was tried last.
  Uuid last_tried_;
  std::string error_;
  uint64_t failures_ = 0;
  bool is_hurried_ = false;
  bool is_stopped_ = false;
  std::jthread thread_;
};

}  // namespace xlfs
