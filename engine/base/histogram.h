#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <optional>

namespace xlfs {

// How many durations fell into each of a fixed series of ranges.
struct LatencyCounts {
  // The ranges' inclusive upper bounds: 10, 15, 20, 30, 50 and 70 µs, then the same for each
  // further power of ten, up to eight days. One more range holds whatever is longer.
  static constexpr std::array<std::chrono::nanoseconds, 66> kBounds = [] {
    constexpr std::array<int64_t, 6> kSteps = {10, 15, 20, 30, 50, 70};
    std::array<std::chrono::nanoseconds, 66> bounds{};
    int64_t unit_ns = 1000;
    for (size_t i = 0; i < bounds.size(); ++i) {
      bounds[i] = std::chrono::nanoseconds(kSteps[i % kSteps.size()] * unit_ns);
      if ((i + 1) % kSteps.size() == 0) unit_ns *= 10;
    }
    return bounds;
  }();

  std::array<uint64_t, kBounds.size() + 1> ranges{};
  // In floating point, since a backlog of millions, each days late, overflows 64 bits of ns.
  std::chrono::duration<double> sum{};
  std::chrono::nanoseconds longest{};

  uint64_t count() const { return std::accumulate(ranges.begin(), ranges.end(), uint64_t{0}); }

  // A duration that at least `share` (0 to 1) of the samples did not exceed. The result is rounded
  // up to the end of its range, and is empty if there are no samples.
  std::optional<std::chrono::nanoseconds> quantile(double share) const {
    const uint64_t total = count();
    if (total == 0) return std::nullopt;
    const double rank = std::max(1.0, std::ceil(share * static_cast<double>(total)));
    uint64_t seen = 0;
    for (size_t i = 0; i < kBounds.size(); ++i) {
      seen += ranges[i];
      if (static_cast<double>(seen) >= rank) return std::min(kBounds[i], longest);
    }
    return longest;
  }

  LatencyCounts& operator+=(const LatencyCounts& other) {
    for (size_t i = 0; i < ranges.size(); ++i) ranges[i] += other.ranges[i];
    sum += other.sum;
    longest = std::max(longest, other.longest);
    return *this;
  }
};

// Counts durations without a lock. Thread-safe; a read may miss samples being recorded.
class LatencyHistogram {
 public:
  // A negative duration, from a clock that was set back, counts as zero.
  void record(std::chrono::nanoseconds duration) {
    duration = std::max(duration, std::chrono::nanoseconds::zero());
    int64_t longest = longest_ns_.load(std::memory_order_relaxed);
    while (longest < duration.count() &&
           !longest_ns_.compare_exchange_weak(longest, duration.count())) {
    }
    sum_seconds_.fetch_add(std::chrono::duration<double>(duration).count(),
                           std::memory_order_relaxed);
    const auto& bounds = LatencyCounts::kBounds;
    const auto range = std::lower_bound(bounds.begin(), bounds.end(), duration) - bounds.begin();
    ranges_[static_cast<size_t>(range)].fetch_add(1, std::memory_order_release);
  }

  LatencyCounts counts() const {
    LatencyCounts counts;
    // The ranges come first, so that `longest` covers every sample that they hold.
    for (size_t i = 0; i < ranges_.size(); ++i)
      counts.ranges[i] = ranges_[i].load(std::memory_order_acquire);
    counts.sum = std::chrono::duration<double>(sum_seconds_.load(std::memory_order_relaxed));
    counts.longest = std::chrono::nanoseconds(longest_ns_.load(std::memory_order_relaxed));
    return counts;
  }

 private:
  std::array<std::atomic<uint64_t>, LatencyCounts::kBounds.size() + 1> ranges_{};
  std::atomic<double> sum_seconds_{0};
  std::atomic<int64_t> longest_ns_{0};
};

}  // namespace xlfs
