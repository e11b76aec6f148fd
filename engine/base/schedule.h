#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "engine/base/clock.h"
#include "engine/base/result.h"

namespace xlfs {

// Says how often to take a snapshot, and for how long to keep it. Time is cut into *slots* that are
// counted from 1970 in UTC, so a slot of a day starts at midnight.
class Schedule {
 public:
  // Rules such as "24h/1h,30d/1d": for 24 hours keep one an hour, and for 30 days one a day.
  static Result<Schedule> parse(std::string_view text);

  // The length of the shortest slot.
  std::chrono::milliseconds period() const;
  bool is_same_slot(Timestamp a, Timestamp b) const;
  // For each of `times`, in the order in which they came: whether it stays. Each rule keeps the
  // first of each of its slots, so taking many more cannot push an earlier one out. The last of all
  // always stays.
  std::vector<bool> keeps(std::span<const Timestamp> times, Timestamp now) const;
  // The most that the rules keep at once.
  uint64_t most_kept() const;

 private:
  struct Rule {
    std::chrono::milliseconds kept_for;
    std::chrono::milliseconds every;
  };

  std::vector<Rule> rules_;
};

}  // namespace xlfs
