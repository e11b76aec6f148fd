#include "engine/base/schedule.h"

#include <algorithm>
#include <set>

#include "engine/base/duration.h"

namespace xlfs {

Result<Schedule> Schedule::parse(std::string_view text) {
  Schedule schedule;
  for (const std::string_view spelled : split(text, ',')) {
    const std::vector<std::string_view> halves = split(spelled, '/');
    if (halves.size() != 2) {
      return invalid(
          "'", text,
          "' is not a schedule such as 24h/1h,30d/1d, which says for how long and how often");
    }
    const auto kept_for = XLFS_TRY(parse_duration(trim(halves[0])));
    const auto every = XLFS_TRY(parse_duration(trim(halves[1])));
    if (every < 1s)
      return invalid("'", spelled, "' is too often; give at least 1s after the slash");
    if (kept_for < every) {
      return invalid("'", spelled,
                     "' keeps nothing until the next one; first say for how long, then how often");
    }
    schedule.rules_.push_back({kept_for, every});
  }
  return schedule;
}

std::chrono::milliseconds Schedule::period() const {
  return std::ranges::min(rules_, {}, &Rule::every).every;
}

bool Schedule::is_same_slot(Timestamp a, Timestamp b) const {
  return a.time_since_epoch() / period() == b.time_since_epoch() / period();
}

std::vector<bool> Schedule::keeps(std::span<const Timestamp> times, Timestamp now) const {
  std::vector<bool> kept(times.size());
  for (const Rule& rule : rules_) {
    std::set<int64_t> filled;
    for (size_t i = 0; i < times.size(); ++i) {
      if (filled.insert(times[i].time_since_epoch() / rule.every).second &&
          now - times[i] < rule.kept_for)
        kept[i] = true;
    }
  }
  if (!kept.empty()) kept.back() = true;
  return kept;
}

uint64_t Schedule::most_kept() const {
  uint64_t count = 1;
  for (const Rule& rule : rules_) count += rule.kept_for / rule.every;
  return count;
}

}  // namespace xlfs
