#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "engine/base/interruption.h"
#include "engine/base/result.h"
#include "engine/base/slow_call_watch.h"

namespace xlfs {

struct TreeMutex {
  std::mutex plain;
  // How long all callers together have waited to take it. Guarded by `plain`.
  std::chrono::nanoseconds time_waited{};
};

// Holds the one mutex that guards a volume's nodes, overlay, journal order and leases. No store or
// kernel call that may block is made under it, and no other lock is held when it is taken. A
// function that takes a TreeLock& may release it for a while, which the caller can tell from
// releases().
class TreeLock {
 public:
  explicit TreeLock(TreeMutex& mutex) : mutex_(mutex) { take(); }

  template <typename Work>
  auto unlocked(Work work) {
    return unlocked_briefly([&] {
      SlowCallWatch::announce();
      return work();
    });
  }

  // As unlocked(), but does not announce a slow call. For work that nearly always takes
  // microseconds.
  template <typename Work>
  auto unlocked_briefly(Work work) {
    struct Relock {
      TreeLock& lock;
      ~Relock() { lock.take(); }
    };
    ++releases_;
    lock_.unlock();
    const Relock relock{*this};
    return work();
  }

  void wait(std::condition_variable& signal) {
    ++releases_;
    SlowCallWatch::announce();
    signal.wait(lock_);
  }

  // Gives false if the deadline has passed.
  bool wait_until(std::condition_variable& signal, SteadyTime deadline) {
    ++releases_;
    SlowCallWatch::announce();
    return signal.wait_until(lock_, deadline) == std::cv_status::no_timeout;
  }

  // For a wait that a slow store can make long. May return early, as any wait may.
  Result<void> wait_unless_interrupted(std::condition_variable& signal) {
    if (wait_until(signal, steady_now() + kInterruptionPoll)) return {};
    if (!unlocked(Interruption::requested)) return {};
    return Error(ErrorCode::kInterrupted, "interrupted while waiting for the store");
  }

  uint64_t releases() const { return releases_; }
  // A number that tells this call from all others. Never 0.
  uint64_t call() const { return call_; }

 private:
  static inline std::atomic<uint64_t> calls_ = 0;

  void take() {
    if (lock_.try_lock()) return;
    const SteadyTime start = steady_now();
    lock_.lock();
    mutex_.time_waited += steady_now() - start;
  }

  TreeMutex& mutex_;
  std::unique_lock<std::mutex> lock_{mutex_.plain, std::defer_lock};
  const uint64_t call_ = ++calls_;
  uint64_t releases_ = 0;
};

}  // namespace xlfs
