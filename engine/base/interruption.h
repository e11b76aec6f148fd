#pragma once

#include <chrono>
#include <functional>
#include <utility>

namespace xlfs {

// How often a long wait asks whether its caller has given up.
constexpr std::chrono::milliseconds kInterruptionPoll(100);

// Lets a long wait deep inside a call learn that its caller has given up. While an Interruption
// lives, requested() on the thread that made it calls `is_wanted`.
class Interruption {
 public:
  explicit Interruption(std::function<bool()> is_wanted)
      : is_wanted_(std::move(is_wanted)), outer_(std::exchange(innermost_, this)) {}
  ~Interruption() { innermost_ = outer_; }
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;

  // Long waits poll this. A wait that gives up for this reason fails with kInterrupted.
  static bool requested() { return innermost_ != nullptr && innermost_->is_wanted_(); }

 private:
  static inline thread_local const Interruption* innermost_ = nullptr;

  const std::function<bool()> is_wanted_;
  const Interruption* const outer_;
};

}  // namespace xlfs
