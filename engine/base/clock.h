#pragma once

#include <chrono>
#include <cstdint>

namespace xlfs {

using namespace std::chrono_literals;

using Timestamp = std::chrono::time_point<std::chrono::system_clock, std::chrono::nanoseconds>;

constexpr Timestamp from_unix_ns(int64_t ns) {
  return Timestamp(std::chrono::nanoseconds(ns));
}
constexpr int64_t unix_ns(Timestamp time) {
  return time.time_since_epoch().count();
}

// Waits and timeouts use this time, which nobody can set.
using SteadyTime = std::chrono::steady_clock::time_point;
inline SteadyTime steady_now() {
  return std::chrono::steady_clock::now();
}

// The wall clock, which tests skew by overriding it. Thread-safe.
class Clock {
 public:
  virtual ~Clock() = default;
  virtual Timestamp now() const { return std::chrono::system_clock::now(); }
};

}  // namespace xlfs
