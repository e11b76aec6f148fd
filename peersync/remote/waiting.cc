#include "peersync/remote/waiting.h"

#include <atomic>
#include <thread>
#include <vector>

#include "engine/base/interruption.h"

namespace xlfs::remote {

Error interrupted() {
  return {ErrorCode::kInterrupted, "the wait for the store was interrupted"};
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
  if (count == 1) return job(0);
  std::mutex mutex;
  std::condition_variable ended;
  size_t next = 0;
  size_t running = std::min(count, width);
  bool is_stopped = false;
  Result<void> outcome;
  std::atomic<bool> is_abandoned = false;

  const auto work = [&] {
    const Interruption interruption([&] { return is_abandoned.load(); });
    std::unique_lock lock(mutex);
    while (next < count && !is_stopped) {
      const size_t number = next++;
      lock.unlock();
      Result<void> done = job(number);
      lock.lock();
      if (done || is_stopped) continue;
      is_stopped = stops_rest(done.error());
      if (outcome || is_stopped) outcome = std::move(done);
    }
    if (--running == 0) ended.notify_one();
  };
  std::vector<std::jthread> threads(running);
  for (std::jthread& thread : threads) thread = std::jthread(work);

  std::unique_lock lock(mutex);
  if (Result<void> waited = wait_for(ended, lock, [&] { return running == 0; }); !waited) {
    is_abandoned = is_stopped = true;
    return waited;
  }
  return outcome;
}

}  // namespace xlfs::remote
