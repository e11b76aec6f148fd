#pragma once

#include <functional>
#include <thread>

#include "engine/base/clock.h"

namespace xlfs {

// Paces long work in the background, which is done in steps, so that users come first. For one
// thread.
class GiveWay {
 public:
  // `count_uses` grows with each call that a user makes.
  explicit GiveWay(std::function<uint64_t()> count_uses)
      : count_uses_(std::move(count_uses)), uses_(count_uses_()) {}

  // Call this after each step. If users were at work during it, this rests for half as long as the
  // step took, and gives true.
  bool after_step() {
    constexpr std::chrono::nanoseconds kLongestRest = 200ms;
    const uint64_t before = std::exchange(uses_, count_uses_());
    const bool has_users = uses_ != before;
    if (has_users) std::this_thread::sleep_for(std::min(kLongestRest, (steady_now() - since_) / 2));
    since_ = steady_now();
    return has_users;
  }

 private:
  const std::function<uint64_t()> count_uses_;
  uint64_t uses_;
  SteadyTime since_ = steady_now();
};

}  // namespace xlfs
