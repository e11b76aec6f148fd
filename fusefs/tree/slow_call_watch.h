#pragma once

#include <functional>
#include <utility>

namespace xlfs {

// Lets whoever serves a call learn that it will take a while, and so give the next calls to other
// threads. While one lives, it speaks for the thread that made it.
class SlowCallWatch {
 public:
  explicit SlowCallWatch(std::function<void()> on_slow) : on_slow_(std::move(on_slow)) {
    armed_ = this;
  }
  ~SlowCallWatch() { armed_ = nullptr; }
  SlowCallWatch(const SlowCallWatch&) = delete;
  SlowCallWatch& operator=(const SlowCallWatch&) = delete;

  bool was_slow() const { return armed_ != this; }

  // Before a wait, or long work. Only a call's first announcement is passed on.
  static void announce() {
    if (const SlowCallWatch* const watch = std::exchange(armed_, nullptr)) watch->on_slow_();
  }

 private:
  static inline thread_local const SlowCallWatch* armed_ = nullptr;

  const std::function<void()> on_slow_;
};

}  // namespace xlfs
