#include "peersync/http/bandwidth_limit.h"

#include <thread>

namespace xlfs::http {
namespace {

// A transfer that was held up may catch up on this much of its unused bandwidth.
constexpr std::chrono::milliseconds kBurst(50);

}  // namespace

void BandwidthLimit::set(uint64_t bytes_per_s) {
  const std::lock_guard lock(mutex_);
  if (bytes_per_s_.exchange(bytes_per_s) != bytes_per_s) busy_until_ = {};
}

void BandwidthLimit::await(size_t size_bytes, const std::function<bool()>& given_up) {
  const uint64_t limit = bytes_per_s_;
  if (limit == 0) return;
  const std::chrono::nanoseconds duration(size_bytes * 1'000'000'000 / limit);
  std::unique_lock lock(mutex_);
  const auto until = busy_until_ = std::max(busy_until_, steady_now() - kBurst) + duration;
  lock.unlock();
  while (steady_now() < until && bytes_per_s_ == limit && !given_up()) {
    std::this_thread::sleep_until(std::min(until, steady_now() + kBurst));
  }
}

}  // namespace xlfs::http
