#include "peersync/remote/waiting.h"

#include <thread>

#include "engine/base/thread_pool.h"

namespace xlfs::remote {

Error interrupted() {
  return Error(ErrorCode::kInterrupted, "the wait for the store was interrupted");
}

Result<void> pause_for(std::chrono::milliseconds time) {
  for (const SteadyTime end = steady_now() + time; steady_now() < end;) {
    std::this_thread::sleep_until(std::min(end, steady_now() + kInterruptionPoll));
    if (Interruption::requested()) return interrupted();
  }
  return {};
}

Result<void> wait_for(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                      const std::function<bool()>& is_over) {
  while (!changed.wait_for(lock, kInterruptionPoll, is_over)) {
    if (Interruption::requested()) return interrupted();
  }
  return {};
}

Result<void> run_in_parallel(size_t count, size_t width,
                             const std::function<Result<void>(size_t)>& job,
                             const std::function<bool(const Error&)>& stops_rest) {
  std::mutex mutex;
  bool is_stopped = false;
  Result<void> outcome;
  ThreadPool(width - 1).run_all(count, [&](size_t number) {
    Result<void> done = job(number);
    const std::lock_guard lock(mutex);
    if (done || is_stopped) return !is_stopped;
    is_stopped = stops_rest(done.error());
    if (outcome || is_stopped) outcome = std::move(done);
    return !is_stopped;
  });
  return outcome;
}

}  // namespace xlfs::remote
