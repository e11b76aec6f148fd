#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "engine/base/clock.h"

namespace xlfs::http {

// A rate of bytes that any number of transfers share in turn. Thread-safe.
class BandwidthLimit {
 public:
  // 0 for no limit.
  void set(uint64_t bytes_per_s);
  uint64_t bytes_per_s() const { return bytes_per_s_; }
  // Waits until the limit allows these bytes, or until `given_up` says so.
  void await(size_t size_bytes, const std::function<bool()>& given_up);

 private:
  std::atomic<uint64_t> bytes_per_s_ = 0;
  std::mutex mutex_;
  SteadyTime busy_until_;
};

}  // namespace xlfs::http
