#pragma once

#include <deque>

#include "engine/api/batch.h"

namespace xlfs {

// How many files of a batch lost their bytes: they were rewritten or deleted, and not only renamed
// or given other attributes. Also the time of the first such loss.
std::pair<uint64_t, Timestamp> losses_in(const CommittedBatch& batch);

// Notices when files lose their bytes far faster than is the site's habit, as they do to ransomware
// or a wrong command. The habit is the busiest hour of the last 30 days.
//
// Losses fill a bucket that leaks twice the habit each hour. It is a burst when the bucket holds
// ten times the habit, and at least kLeastBurst.
class BurstDetector {
 public:
  static constexpr uint64_t kLeastBurst = 200;

  struct Burst {
    Timestamp began;
    Timestamp last_seen;
    uint64_t losses = 0;
    uint64_t habit = 0;
  };
  // What is kept across a restart.
  struct Memory {
    // By the hour's start.
    std::map<Timestamp, uint64_t> hourly_losses;
    std::optional<Burst> burst;
  };

  explicit BurstDetector(Memory memory = {}) : memory_(std::move(memory)) {}

  // Counts losses that began at `since`, and became known at `now`.
  void count(uint64_t losses, Timestamp since, Timestamp now);
  // A burst stands until this is called, or it has been over for a day.
  void dismiss();
  std::optional<Burst> burst(Timestamp now) const;
  const Memory& memory() const { return memory_; }

 private:
  // Losses that are still in the bucket.
  struct Losses {
    Timestamp since;
    Timestamp at;
    uint64_t count = 0;
  };

  uint64_t habit_before(Timestamp time) const;
  Burst find_start() const;

  Memory memory_;
  std::deque<Losses> recent_;
  double level_ = 0;
};

}  // namespace xlfs
