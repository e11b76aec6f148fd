#include "engine/scan/heal_visitor.h"

#include "engine/heal/heal_sums.h"

namespace xlfs {

HealCounts HealVisitor::counts() {
  const std::lock_guard lock(mutex_);
  return counts_;
}

void HealVisitor::begin_cycle(bool resumed) {
  const std::lock_guard lock(mutex_);
  if (!resumed) lost_in_cycle_ = 0;
}

void HealVisitor::end_cycle() {
  const std::lock_guard lock(mutex_);
  counts_.versions_lost = lost_in_cycle_;
}

void HealVisitor::visit(std::string_view bucket, std::string_view key,
                        std::span<const ObjectVersion> /*versions*/) {
  const auto report = store_.heal_key(bucket, key, {});
  if (!report) return logger_.debug("cannot heal ", bucket, "/", key, ": ", report.error().message);
  if (report->counts.keys_healed != 0) logger_.info("healed ", bucket, "/", key);
  for (const LostVersion& lost : report->lost) {
    logger_.error("a version of ", bucket, "/", key, " cannot be rebuilt: ", lost.reason);
  }
  const std::lock_guard lock(mutex_);
  lost_in_cycle_ += report->counts.versions_lost;
  const uint64_t lost = std::max(counts_.versions_lost, lost_in_cycle_);
  add_counts(counts_, report->counts);
  counts_.versions_lost = lost;
}

}  // namespace xlfs
