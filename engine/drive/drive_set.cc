#include "engine/drive/drive_set.h"

#include <algorithm>
#include <condition_variable>
#include <thread>

#include "engine/base/slow_call_watch.h"
#include "engine/base/thread_pool.h"

namespace xlfs {
namespace {

constexpr size_t kMaxThreadsPerDrive = 16;
constexpr int kSlowPaceFactor = 10;
constexpr int kYieldsForNearbyJob = 3;
// A drive is slow, and a read is late, at this many times the usual time. Below the two limits
// that follow, going round the drive would gain too little.
constexpr int kSlowReadFactor = 4;
constexpr std::chrono::nanoseconds kLeastSlowReadTime = 30ms;
constexpr std::chrono::nanoseconds kLeastLateReadTime = 50ms;
constexpr std::chrono::milliseconds kSlowSetLifetime(100);

struct JobProgress {
  std::atomic<SteadyTime> at;
  std::atomic<bool> started = false;
  std::atomic<bool> abandoned = false;
  // When any job on the same drive last got on. Set once the job has started.
  std::atomic<SteadyTime>* drive_alive_at = nullptr;
};

thread_local JobProgress* running_job = nullptr;

}  // namespace

Result<void> report_progress() {
  if (running_job == nullptr) return {};
  const SteadyTime now = steady_now();
  running_job->at = now;
  *running_job->drive_alive_at = now;
  if (running_job->abandoned) return Error(ErrorCode::kTimedOut, "the drive answered too late");
  return {};
}

// One job on its way through several drives.
struct DriveSet::Call {
  Job job;
  std::array<JobProgress, kMaxDrives> progress;
  std::array<Worker*, kMaxDrives> workers{};

  std::mutex mutex;
  std::condition_variable done;
  DriveMask waiting;
  bool abandoned_any = false;
  Outcomes outcomes;
  // Set for a read whose time counts toward the drives' averages.
  std::optional<SteadyTime> read_began_at;
  // How many of the failures have been counted as faults.
  size_t failures_counted = 0;

  Call(Job given, DriveMask drives) : job(std::move(given)), waiting(drives) {
    const auto now = steady_now();
    for (const int position : drives) progress[position].at = now;
  }

  bool is_done() {
    const std::lock_guard lock(mutex);
    return waiting.empty();
  }

  void record(int position, const Result<void>& result) {
    waiting.remove(position);
    if (result) {
      outcomes.succeeded.add(position);
    } else {
      outcomes.failures.emplace_back(position, result.error());
    }
  }
};

// One drive and its threads. Each job holds a reference, since a hung thread cannot be joined.
class DriveSet::Worker : public std::enable_shared_from_this<Worker> {
 public:
  explicit Worker(std::shared_ptr<Drive> drive) : drive_(std::move(drive)) {}

  Drive& drive() { return *drive_; }
  DriveHealth& health() { return health_; }
  SteadyTime alive_at() const { return alive_at_; }
  bool is_stuck() const { return abandoned_jobs_ > 0; }
  void note_abandoned() { ++abandoned_jobs_; }

  void submit(std::shared_ptr<Call> call, int position, bool is_nearby = false) {
    call->workers[position] = this;
    if (is_nearby) nearby_.follow_caller();
    (is_nearby ? nearby_ : pool_)
        .submit([self = shared_from_this(), call = std::move(call), position] {
          self->run(*call, position);
        });
  }

  void stop() {
    pool_.stop(!is_stuck());
    nearby_.stop(!is_stuck());
  }

 private:
  void run(Call& call, int position) {
    running_job = &call.progress[position];
    running_job->drive_alive_at = &alive_at_;
    Result<void> result = report_progress();
    running_job->started = true;
    if (result) result = call.job(*drive_, position);
    running_job = nullptr;
    const SteadyTime now = steady_now();
    alive_at_ = now;
    if (call.read_began_at) health_.note_read_time(now - *call.read_began_at);
    ThreadPool::count_as_free();
    {
      const std::lock_guard lock(call.mutex);
      if (!call.waiting.has(position)) {
        --abandoned_jobs_;
        return;
      }
      call.record(position, result);
      if (!call.waiting.empty()) return;
    }
    call.done.notify_all();
  }

  const std::shared_ptr<Drive> drive_;
  DriveHealth health_;
  // When a job last ended or showed progress. Until then the jobs that wait behind it are not hung.
  std::atomic<SteadyTime> alive_at_ = steady_now();
  std::atomic<int> abandoned_jobs_ = 0;

  ThreadPool pool_{kMaxThreadsPerDrive};
  // One thread, which is moved to the processor of each caller.
  ThreadPool nearby_{1};
};

DriveSet::DriveSet(std::vector<std::shared_ptr<Drive>> drives, int parity,
                   std::optional<std::chrono::milliseconds> timeout, const Logger& logger)
    : parity_(parity), timeout_(timeout), logger_(logger), reasons_(drives.size()) {
  for (auto& drive : drives) workers_.push_back(std::make_shared<Worker>(std::move(drive)));
}

DriveSet::~DriveSet() {
  unlock_all();
  for (const auto& worker : workers_) worker->stop();
}

void DriveSet::unlock_all() {
  if (unlocked_.exchange(true)) return;
  for (const int position : all()) {
    // A hung write may yet land, so that drive stays locked until the process ends.
    if (!is_stuck(position)) drive(position).unlock();
  }
}

std::shared_ptr<DriveSet::Worker> DriveSet::worker(int position) const {
  const std::lock_guard lock(mutex_);
  return workers_[position];
}

Drive& DriveSet::drive(int position) const {
  return worker(position)->drive();
}

bool DriveSet::is_stuck(int position) const {
  return worker(position)->is_stuck();
}

void DriveSet::swap_positions(int a, int b) {
  const std::lock_guard lock(mutex_);
  std::swap(workers_[a], workers_[b]);
  std::swap(reasons_[a], reasons_[b]);
}

std::string DriveSet::reason(int position) const {
  const std::lock_guard lock(mutex_);
  return reasons_[position];
}

Result<void> DriveSet::check_write_quorum(DriveMask drives) const {
  if (drives.count() >= write_quorum()) return {};
  std::string message = concat("only ", drives.count(), " of ", size(),
                               " drives can be written, and writes need ", write_quorum());
  for (const int position : (all() - online()).take(1)) message += ": " + reason(position);
  return Error(ErrorCode::kNoQuorum, message);
}

DriveHealth& DriveSet::health(int position) const {
  return worker(position)->health();
}

void DriveSet::keep_fault_records() {
  const Admissions now = admissions();
  for (const int position : online()) {
    if (!health(position).has_record_to_keep(now[position])) continue;
    run(DriveMask::only(position),
        [owner = worker(position), admission = now[position]](Drive& drive, int) {
          // This is tried again soon, and its failures would swell the counts that it keeps.
          std::ignore = owner->health().keep_record(drive, admission);
          return Result<void>();
        });
  }
}

std::optional<std::chrono::nanoseconds> DriveSet::usual_read_time(DriveMask among) const {
  std::vector<std::chrono::nanoseconds> times;
  for (const int position : among) {
    if (const auto time = health(position).read_time()) times.push_back(*time);
  }
  if (times.empty()) return std::nullopt;
  std::ranges::sort(times);
  return times[(times.size() - 1) / 2];
}

void DriveSet::find_slow_drives() const {
  const auto is_slow = [this](int position) {
    const auto own = health(position).read_time();
    if (!own || *own < kLeastSlowReadTime) return false;
    const auto usual = usual_read_time(all() - DriveMask::only(position));
    return usual && *own > *usual * kSlowReadFactor;
  };
  slow_found_at_ = steady_now();
  slow_ = reachable().where(is_slow).bits();
}

DriveMask DriveSet::slow() const {
  if (slow_ != 0 && steady_now() - slow_found_at_.load() > kSlowSetLifetime) find_slow_drives();
  return DriveMask(slow_);
}

DriveMask DriveSet::preferred(DriveMask among, int count, uint64_t spread) const {
  const DriveMask quick = among - slow();
  if (quick.count() <= count) return quick | (among - quick).take(count - quick.count());
  const DriveMask passed_over = quick.take(static_cast<int>(spread % quick.count()));
  const DriveMask picked = (quick - passed_over).take(count);
  return picked | passed_over.take(count - picked.count());
}

void DriveSet::submit(const std::shared_ptr<Call>& call) {
  for (const int position : DriveMask(call->waiting)) {
    if (timeout_) {
      worker(position)->submit(call, position);
    } else {
      call->record(position, call->job(drive(position), position));
    }
  }
}

std::shared_ptr<DriveSet::Call> DriveSet::start(DriveMask drives, Job job) {
  auto call = std::make_shared<Call>(std::move(job), drives);
  submit(call);
  return call;
}

std::shared_ptr<DriveSet::Call> DriveSet::start_read(DriveMask drives, Job job) {
  auto call = std::make_shared<Call>(std::move(job), drives);
  call->read_began_at = steady_now();
  submit(call);
  return call;
}

// Needs the call's mutex. A drive that is offline is probed again and again, which is no news.
void DriveSet::count_faults(Call& call) {
  const auto& failures = call.outcomes.failures;
  for (; call.failures_counted < failures.size(); ++call.failures_counted) {
    const auto& [position, error] = failures[call.failures_counted];
    if (error.is(ErrorCode::kIo) && online().has(position)) health(position).note_io_error();
  }
}

Outcomes DriveSet::wait_briefly(Call& call) {
  if (!call.is_done()) SlowCallWatch::announce();
  std::unique_lock lock(call.mutex);
  const auto is_done = [&] { return call.waiting.empty(); };
  if (!call.done.wait_for(lock, kLeastLateReadTime, is_done)) {
    const auto patience = usual_read_time(all()).value_or(0ns) * kSlowReadFactor;
    call.done.wait_for(lock, patience - kLeastLateReadTime, is_done);
  }
  // A read that never ends must make its drive slow too.
  for (const int position : call.waiting)
    health(position).note_read_time(steady_now() - *call.read_began_at);
  if (!is_done() || steady_now() - slow_found_at_.load() > kSlowSetLifetime) find_slow_drives();
  count_faults(call);
  return call.outcomes;
}

Outcomes DriveSet::run_nearby(int position, Job job) {
  if (!timeout_) return run(DriveMask::only(position), std::move(job));
  const auto call = std::make_shared<Call>(std::move(job), DriveMask::only(position));
  worker(position)->submit(call, position, true);
  for (int i = 0; i < kYieldsForNearbyJob && !call->is_done(); ++i) std::this_thread::yield();
  return wait(*call);
}

Outcomes DriveSet::wait(Call& call, Pace pace) {
  if (!call.is_done()) SlowCallWatch::announce();
  std::unique_lock lock(call.mutex);
  const auto is_done = [&] { return call.waiting.empty(); };
  while (timeout_ && !call.done.wait_for(lock, *timeout_ / 8, is_done)) {
    const auto limit = *timeout_ * (pace == Pace::kSlow ? kSlowPaceFactor : 1);
    for (const int position : DriveMask(call.waiting)) {
      Worker& slow = *call.workers[position];
      JobProgress& progress = call.progress[position];
      const auto alive_at =
          progress.started ? progress.at.load() : std::max(progress.at.load(), slow.alive_at());
      if (steady_now() - alive_at < limit && !slow.is_stuck()) continue;
      progress.abandoned = true;
      slow.note_abandoned();
      call.abandoned_any = true;
      const Error hung{ErrorCode::kTimedOut,
                       slow.drive().name() + " does not answer; check the disk and its cables"};
      if (online().has(position)) slow.health().note_io_error();
      set_unreachable(position, hung);
      call.record(position, hung);
    }
  }
  count_faults(call);
  // Releases the job's captures now, rather than whenever the last thread drops the call.
  if (!call.abandoned_any) call.job = nullptr;
  return call.outcomes;
}

DriveMask DriveSet::write(DriveMask drives, Job job, Pace pace) {
  const Outcomes outcomes = run(drives, std::move(job), pace);
  for (const auto& [position, error] : outcomes.failures) set_offline(position, error);
  return outcomes.succeeded;
}

void DriveSet::set_reachable(int position) {
  reachable_ |= DriveMask::only(position).bits();
}

DriveSet::Admissions DriveSet::admissions() const {
  const std::lock_guard lock(mutex_);
  return admissions_;
}

DriveMask DriveSet::online_since(const Admissions& then) const {
  const std::lock_guard lock(mutex_);
  return online().where([&](int position) { return admissions_[position] == then[position]; });
}

void DriveSet::set_online(int position) {
  const std::lock_guard lock(mutex_);
  ++admissions_[position];
  set_reachable(position);
  online_ |= DriveMask::only(position).bits();
}

void DriveSet::set_current(int position, bool current) {
  const uint32_t bit = DriveMask::only(position).bits();
  current ? current_ |= bit : current_ &= ~bit;
}

void DriveSet::set_offline(int position, const Error& why) {
  const uint32_t bit = DriveMask::only(position).bits();
  {
    const std::lock_guard lock(mutex_);
    reasons_[position] = why.message;
  }
  if ((online_.fetch_and(~bit) & bit) != 0) {
    logger_.error("drive ", drive(position).name(), " is offline: ", why.message);
  }
}

void DriveSet::set_offline_unless_full(const Outcomes& outcomes) {
  for (const auto& [position, error] : outcomes.failures) {
    if (error.code != ErrorCode::kNoSpace) set_offline(position, error);
  }
}

void DriveSet::set_unreachable(int position, const Error& why) {
  reachable_ &= ~DriveMask::only(position).bits();
  set_offline(position, why);
}

}  // namespace xlfs
