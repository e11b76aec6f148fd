#pragma once

#include <chrono>
#include <cstdint>

namespace xlfs {

using Timestamp = std::chrono::time_point<std::chrono::system_clock, std::chrono::nanoseconds>;

constexpr Timestamp from_unix_ns(int64_t ns) {
  return Timestamp(std::chrono::nanoseconds(ns));
}
constexpr int64_t unix_ns(Timestamp time) {
  return time.time_since_epoch().count();
}

// The wall clock, which tests skew by overriding it. Waits use std::chrono::steady_clock.
// Thread-safe.
class Clock {
 public:
  virtual ~Clock() = default;
  virtual Timestamp now() const { return std::chrono::system_clock::now(); }
};

}  // namespace xlfs
