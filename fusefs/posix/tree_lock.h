#pragma once

#include <condition_variable>
#include <mutex>

namespace xlfs {

// Holds the one mutex that guards a volume's nodes, overlay, journal order and leases. No store or
// kernel call that may block is made under it, and no other lock is held when it is taken. A
// function that takes a TreeLock& may let go of it for a while; releases() tells its caller.
class TreeLock {
 public:
  explicit TreeLock(std::mutex& mutex) : lock_(mutex) {}

  template <typename Work>
  auto unlocked(Work work) {
    struct Relock {
      std::unique_lock<std::mutex>& lock;
      ~Relock() { lock.lock(); }
    };
    ++releases_;
    lock_.unlock();
    const Relock relock{lock_};
    return work();
  }

  void wait(std::condition_variable& signal) {
    ++releases_;
    signal.wait(lock_);
  }

  // False at the deadline.
  bool wait_until(std::condition_variable& signal, std::chrono::steady_clock::time_point deadline) {
    ++releases_;
    return signal.wait_until(lock_, deadline) == std::cv_status::no_timeout;
  }

  uint64_t releases() const { return releases_; }

 private:
  std::unique_lock<std::mutex> lock_;
  uint64_t releases_ = 0;
};

}  // namespace xlfs
