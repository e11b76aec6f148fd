#pragma once

#include <algorithm>
#include <mutex>
#include <optional>

#include "engine/base/clock.h"
#include "engine/heal/heal_sums.h"

namespace xlfs {

// What has been done to a site since its daemon started, and how long that took. Thread-safe.
class SiteEvents {
 public:
  struct Entries {
    Timestamp started_at;
    // The time from opening the drives until the site began to serve.
    std::chrono::nanoseconds start_took{};
    // The sums of all runs of `xlfs heal`. But versions_lost is that of the last run, or of the
    // last deep run if that is greater.
    HealCounts healed;
  };

  explicit SiteEvents(Timestamp started_at) : entries_{started_at} {}

  void note_start() {
    const std::lock_guard lock(mutex_);
    entries_.start_took = uptime();
  }

  void note_heal(const HealCounts& counts, bool deep) {
    const std::lock_guard lock(mutex_);
    if (deep) lost_in_deep_heal_ = counts.versions_lost;
    add_counts(entries_.healed, counts);
    entries_.healed.versions_lost = std::max(counts.versions_lost, lost_in_deep_heal_);
  }

  Entries entries() {
    const std::lock_guard lock(mutex_);
    return entries_;
  }
  SteadyTime began() const { return began_; }
  // The time since the start, which changes to the wall clock do not affect.
  std::chrono::nanoseconds uptime() const { return steady_now() - began_; }

 private:
  const SteadyTime began_ = steady_now();
  std::mutex mutex_;
  Entries entries_;
  uint64_t lost_in_deep_heal_ = 0;
};

}  // namespace xlfs
