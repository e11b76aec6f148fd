#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <mutex>
#include <optional>

#include "engine/base/logger.h"
#include "engine/drive/drive.h"
#include "engine/drive/drive_health.h"
#include "engine/drive/drive_mask.h"

namespace xlfs {

// A job that makes many calls uses this to show that its drive is not hung. Fails once the job has
// timed out and nobody waits for it any more.
Result<void> report_progress();

// How a job ended on each drive that it was given to.
struct Outcomes {
  DriveMask succeeded;
  std::vector<std::pair<int, Error>> failures;
};

template <typename T>
struct Gathered : Outcomes {
  // By position. Set where the job succeeded.
  std::vector<std::optional<T>> values;
};

// The drives of one erasure set by position, and their health. Thread-safe.
//
// Any call that may wait for a disk is a *job*, which runs on that drive's own threads. If a job
// shows no progress within the timeout, its caller stops waiting and the drive becomes unreachable,
// so a hung drive holds up nobody for long. The job itself is left running.
//
// A drive is *reachable* if it answers, *online* if it also takes every write, and *current* if it
// has missed no batch, so that its metadata alone is the truth. Any reachable drive may supply a
// shard, since shards are verified. A drive is *slow* while its reads take several times as long as
// those of the others.
class DriveSet {
 public:
  // A job that outlasts the timeout is left running, so it must own all that it touches.
  using Job = std::function<Result<void>(Drive&, int position)>;
  // kSlow allows a longer timeout. It is for flushing a whole file system, which gives no sign of
  // progress and may take long even on a sound drive.
  enum class Pace { kUsual, kSlow };

  // All drives start unreachable. Without a timeout, jobs run on the caller's thread.
  DriveSet(std::vector<std::shared_ptr<Drive>> drives, int parity,
           std::optional<std::chrono::milliseconds> timeout, const Logger& logger);
  ~DriveSet();

  int size() const { return static_cast<int>(workers_.size()); }
  int parity() const { return parity_; }
  int data_shards() const { return size() - parity_; }
  int write_quorum() const { return data_shards() + (data_shards() == parity_ ? 1 : 0); }
  DriveMask all() const { return DriveMask::all(size()); }

  DriveMask reachable() const { return DriveMask(reachable_); }
  DriveMask online() const { return DriveMask(online_); }
  DriveMask current() const { return DriveMask(current_) & reachable(); }
  // How many times each drive has come online. A drive may have lost files while it was away.
  using Admissions = std::array<uint64_t, kMaxDrives>;
  Admissions admissions() const;
  // The drives that have been online ever since admissions() gave `then`.
  DriveMask online_since(const Admissions& then) const;
  // Why the drive is not online.
  std::string reason(int position) const;
  // Fails with kNoQuorum unless `drives` are a write quorum. The error says why a drive is offline.
  Result<void> check_write_quorum(DriveMask drives) const;

  DriveMask slow() const;
  // Picks `count` of `among`, or all if there are fewer. Slow drives are picked last. The others
  // are taken in turn, from a place that `spread` decides. Cheap enough for every read.
  DriveMask preferred(DriveMask among, int count, uint64_t spread) const;
  // A job that fails with kIo, or times out, is counted there without further ado.
  DriveHealth& health(int position) const;
  // Loads and saves the drives' counts of faults, where there is need. Calls must not overlap.
  void keep_fault_records();

  // Direct access to a drive, only for calls that never wait for the disk.
  Drive& drive(int position) const;
  // Whether a job that timed out is still running.
  bool is_stuck(int position) const;
  // Only for drives that are not reachable.
  void swap_positions(int a, int b);

  // Runs the job on each drive in parallel. A drive that times out becomes unreachable.
  Outcomes run(DriveMask drives, Job job, Pace pace = Pace::kUsual) {
    return wait(*start(drives, std::move(job)), pace);
  }
  // As run(), for a job of a few microseconds. The job's thread is moved to the caller's processor,
  // since waking an idle processor, and being woken by it, would take several times as long.
  Outcomes run_nearby(int position, Job job);
  // run() in two steps. Any number of threads may wait for a call, or none at all.
  struct Call;
  std::shared_ptr<Call> start(DriveMask drives, Job job);
  Outcomes wait(Call& call, Pace pace = Pace::kUsual);
  // As start(), for a read of about a shard. The time that it takes decides which drives are slow.
  std::shared_ptr<Call> start_read(DriveMask drives, Job job);
  // Waits for such a read only as long as a drive that is not slow would need. A drive that is
  // still at work then has neither succeeded nor failed.
  Outcomes wait_briefly(Call& call);
  // Without threads, start() runs the job to its end on the caller's thread.
  bool has_threads() const { return timeout_.has_value(); }
  // As run(), but takes offline each drive where the job fails, and gives the other drives.
  DriveMask write(DriveMask drives, Job job, Pace pace = Pace::kUsual);

  template <typename T>
  Gathered<T> gather(DriveMask drives, std::function<Result<T>(Drive&, int position)> job) {
    auto slots = std::make_shared<std::vector<std::optional<T>>>(workers_.size());
    Gathered<T> gathered{run(drives, [slots, job = std::move(job)](Drive& drive, int position) {
      Result<T> result = job(drive, position);
      if (!result) return Result<void>(result.error());
      (*slots)[position] = result.take();
      return Result<void>();
    })};
    gathered.values.resize(workers_.size());
    for (const int position : gathered.succeeded) {
      gathered.values[position] = std::move((*slots)[position]);
    }
    return gathered;
  }

  void set_online(int position);
  void set_current(int position, bool current);
  void set_offline(int position, const Error& why);
  // Takes offline each drive on which a job failed, unless it only lacked space.
  void set_offline_unless_full(const Outcomes& outcomes);
  void set_unreachable(int position, const Error& why);
  void set_reachable(int position);
  // Lets other daemons have the drives. The destructor does this too.
  void unlock_all();

 private:
  class Worker;

  std::shared_ptr<Worker> worker(int position) const;
  void submit(const std::shared_ptr<Call>& call);
  void count_faults(Call& call);
  // The read time of a typical drive of `among`. Empty if none has been read lately.
  std::optional<std::chrono::nanoseconds> usual_read_time(DriveMask among) const;
  void find_slow_drives() const;

  const int parity_;
  const std::optional<std::chrono::milliseconds> timeout_;
  const Logger& logger_;
  std::atomic<uint32_t> reachable_ = 0;
  std::atomic<uint32_t> online_ = 0;
  std::atomic<uint32_t> current_ = 0;
  std::atomic<bool> unlocked_ = false;
  mutable std::atomic<uint32_t> slow_ = 0;
  mutable std::atomic<SteadyTime> slow_found_at_{};

  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Worker>> workers_;
  std::vector<std::string> reasons_;
  Admissions admissions_{};
};

}  // namespace xlfs
