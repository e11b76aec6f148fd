#include "engine/drive/drive_set.h"

#include <array>
#include <condition_variable>
#include <deque>
#include <thread>

#include "engine/base/text.h"

namespace xlfs {
namespace {

using SteadyClock = std::chrono::steady_clock;

constexpr size_t kMaxThreadsPerDrive = 16;
constexpr int kSlowPaceFactor = 10;

struct Pulse {
  std::atomic<SteadyClock::time_point> at = SteadyClock::now();
  std::atomic<bool> started = false;
  std::atomic<bool> abandoned = false;
};

thread_local Pulse* running_job = nullptr;

}  // namespace

Result<void> report_progress() {
  if (running_job == nullptr) return {};
  running_job->at = SteadyClock::now();
  if (running_job->abandoned) return Error{ErrorCode::kTimedOut, "the drive answered too late"};
  return {};
}

// One job on its way through several drives.
struct DriveSet::Call {
  Job job;
  std::array<Pulse, kMaxDrives> pulses;

  std::mutex mutex;
  std::condition_variable done;
  DriveMask waiting;
  Outcomes outcomes;
};

// The threads of one drive. They share ownership of it, since a hung one cannot be joined.
class DriveSet::Lane : public std::enable_shared_from_this<Lane> {
 public:
  explicit Lane(std::shared_ptr<Drive> drive) : drive_(std::move(drive)) {}

  Drive& drive() { return *drive_; }
  SteadyClock::time_point last_completion() const { return last_completion_; }
  bool is_stuck() const { return abandoned_jobs_ > 0; }
  void note_abandoned() { ++abandoned_jobs_; }

  void submit(std::shared_ptr<Call> call, int position) {
    {
      const std::lock_guard lock(mutex_);
      queue_.emplace_back(std::move(call), position);
      if (queue_.size() + busy_ > threads_.size() && threads_.size() < kMaxThreadsPerDrive) {
        threads_.emplace_back([self = shared_from_this()] { self->work(); });
      }
    }
    wake_.notify_one();
  }

  void stop() {
    std::vector<std::thread> threads;
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
      threads.swap(threads_);
    }
    wake_.notify_all();
    const bool stuck = is_stuck();
    for (std::thread& thread : threads) stuck ? thread.detach() : thread.join();
  }

 private:
  void work() {
    for (;;) {
      std::unique_lock lock(mutex_);
      wake_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
      if (queue_.empty()) return;
      const auto [call, position] = std::move(queue_.front());
      queue_.pop_front();
      ++busy_;
      lock.unlock();

      running_job = &call->pulses[position];
      Result<void> result = report_progress();
      running_job->started = true;
      if (result) result = call->job(*drive_, position);
      running_job = nullptr;
      last_completion_ = SteadyClock::now();
      // Before the caller wakes, so that its next job does not start a needless thread.
      --busy_;
      finish(*call, position, result);
    }
  }

  void finish(Call& call, int position, const Result<void>& result) {
    {
      const std::lock_guard lock(call.mutex);
      if (!call.waiting.has(position)) {
        --abandoned_jobs_;
        return;
      }
      call.waiting.remove(position);
      if (result) {
        call.outcomes.succeeded.add(position);
      } else {
        call.outcomes.failures.emplace_back(position, result.error());
      }
      if (!call.waiting.empty()) return;
    }
    call.done.notify_one();
  }

  const std::shared_ptr<Drive> drive_;
  std::atomic<SteadyClock::time_point> last_completion_ = SteadyClock::now();
  std::atomic<int> abandoned_jobs_ = 0;
  std::atomic<size_t> busy_ = 0;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::pair<std::shared_ptr<Call>, int>> queue_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

DriveSet::DriveSet(std::vector<std::shared_ptr<Drive>> drives, int parity,
                   std::optional<std::chrono::milliseconds> timeout, const Logger& logger)
    : parity_(parity), timeout_(timeout), logger_(logger), reasons_(drives.size()) {
  for (auto& drive : drives) lanes_.push_back(std::make_shared<Lane>(std::move(drive)));
}

DriveSet::~DriveSet() {
  unlock_all();
  for (const auto& lane : lanes_) lane->stop();
}

void DriveSet::unlock_all() {
  if (unlocked_.exchange(true)) return;
  for (const int position : all()) {
    // A hung write may yet land, so that drive stays locked until the process ends.
    if (!is_stuck(position)) drive(position).unlock();
  }
}

std::shared_ptr<DriveSet::Lane> DriveSet::lane(int position) const {
  const std::lock_guard lock(mutex_);
  return lanes_[position];
}

Drive& DriveSet::drive(int position) const {
  return lane(position)->drive();
}

bool DriveSet::is_stuck(int position) const {
  return lane(position)->is_stuck();
}

void DriveSet::swap_positions(int a, int b) {
  const std::lock_guard lock(mutex_);
  std::swap(lanes_[a], lanes_[b]);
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
  return Error{ErrorCode::kNoQuorum, message};
}

Outcomes DriveSet::run(DriveMask drives, Job job, Pace pace) {
  if (!timeout_ || drives.empty()) {
    Outcomes outcomes;
    for (const int position : drives) {
      const Result<void> result = job(drive(position), position);
      if (result) {
        outcomes.succeeded.add(position);
      } else {
        outcomes.failures.emplace_back(position, result.error());
      }
    }
    return outcomes;
  }

  const auto call = std::make_shared<Call>();
  call->job = std::move(job);
  call->waiting = drives;
  std::array<std::shared_ptr<Lane>, kMaxDrives> lanes;
  for (const int position : drives) {
    lanes[position] = lane(position);
    lanes[position]->submit(call, position);
  }

  const auto limit = *timeout_ * (pace == Pace::kSlow ? kSlowPaceFactor : 1);
  bool abandoned_any = false;
  std::unique_lock lock(call->mutex);
  while (!call->done.wait_for(lock, *timeout_ / 8, [&] { return call->waiting.empty(); })) {
    for (const int position : DriveMask(call->waiting)) {
      Lane& slow = *lanes[position];
      Pulse& pulse = call->pulses[position];
      const auto alive_at =
          pulse.started ? pulse.at.load() : std::max(pulse.at.load(), slow.last_completion());
      if (SteadyClock::now() - alive_at < limit && !slow.is_stuck()) continue;
      pulse.abandoned = true;
      slow.note_abandoned();
      abandoned_any = true;
      const Error hung{ErrorCode::kTimedOut,
                       slow.drive().name() + " does not answer; check the disk and its cables"};
      set_unreachable(position, hung);
      call->waiting.remove(position);
      call->outcomes.failures.emplace_back(position, hung);
    }
  }
  // What the job holds is let go now, rather than when the last worker gets round to it.
  if (!abandoned_any) call->job = nullptr;
  return std::move(call->outcomes);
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
  DriveMask steady;
  for (const int position : online()) {
    if (admissions_[position] == then[position]) steady.add(position);
  }
  return steady;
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
    logger_.error(concat("drive ", drive(position).name(), " is offline: ", why.message));
  }
}

void DriveSet::set_unreachable(int position, const Error& why) {
  reachable_ &= ~DriveMask::only(position).bits();
  set_offline(position, why);
}

}  // namespace xlfs
