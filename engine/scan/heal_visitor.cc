#include "engine/scan/heal_visitor.h"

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
  ++counts_.keys_checked;
  counts_.keys_healed += report->counts.keys_healed;
  counts_.bytes_healed += report->counts.bytes_healed;
  counts_.versions_fetched += report->counts.versions_fetched;
  lost_in_cycle_ += report->counts.versions_lost;
  counts_.versions_lost = std::max(counts_.versions_lost, lost_in_cycle_);
}

}  // namespace xlfs
