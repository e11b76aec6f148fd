#pragma once

#include <functional>
#include <utility>

#include "engine/base/wait_reason.h"

namespace xlfs {

// Lets the thread that serves a call learn that the call will take a while, so that other threads
// can take the next calls. A watch applies to the thread that made it, for as long as it lives.
class SlowCallWatch {
 public:
  explicit SlowCallWatch(std::function<void()> on_slow) : on_slow_(std::move(on_slow)) {
    armed_ = this;
  }
  ~SlowCallWatch() { armed_ = nullptr; }
  SlowCallWatch(const SlowCallWatch&) = delete;
  SlowCallWatch& operator=(const SlowCallWatch&) = delete;

  bool was_slow() const { return armed_ != this; }

  // Call this before a wait or long work. Only the first announcement of a call is passed on.
  static void announce(const char* reason = WaitReason::kStore) {
    WaitReason::note(reason);
    if (const SlowCallWatch* const watch = std::exchange(armed_, nullptr)) watch->on_slow_();
  }

 private:
  static inline thread_local const SlowCallWatch* armed_ = nullptr;
  const std::function<void()> on_slow_;
};

}  // namespace xlfs
