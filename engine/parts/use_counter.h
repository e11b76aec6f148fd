#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace xlfs {

// Counts the calls that users make, so that work in the background can give way to them.
// Thread-safe.
class UseCounter {
 public:
  // While this lives, what its thread does is not counted.
  class InBackground {
   public:
    InBackground() : was_(std::exchange(is_in_background(), true)) {}
    ~InBackground() { is_in_background() = was_; }
    InBackground(const InBackground&) = delete;
    InBackground& operator=(const InBackground&) = delete;

   private:
    const bool was_;
  };

  void note() {
    if (!is_in_background()) count_.fetch_add(1, std::memory_order_relaxed);
  }
  uint64_t count() const { return count_.load(std::memory_order_relaxed); }

 private:
  static bool& is_in_background() {
    thread_local bool flag = false;
    return flag;
  }

  std::atomic<uint64_t> count_ = 0;
};

}  // namespace xlfs
