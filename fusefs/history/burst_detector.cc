#include "fusefs/history/burst_detector.h"

#include <algorithm>
#include <set>

namespace xlfs {
namespace {

using FloatSeconds = std::chrono::duration<double>;

constexpr std::chrono::days kHabitOf(30);
constexpr std::chrono::days kBurstStands(1);
constexpr size_t kMaxRecentLosses = 4096;

}  // namespace

std::pair<uint64_t, Timestamp> losses_in(const CommittedBatch& batch) {
  std::multiset<ContentId> kept;
  for (const Change& change : batch.changes) {
    if (!change.content.is_nil()) kept.insert(change.content);
  }
  std::pair<uint64_t, Timestamp> losses{0, batch.committed_at};
  for (const Change& change : batch.changes) {
    if (change.replaced_content.is_nil() || kept.contains(change.replaced_content) ||
        change.bucket == keys::kSystemBucket || change.key.starts_with(keys::kRecordPrefix))
      continue;
    losses = {losses.first + 1, std::min(losses.second, change.stamp)};
  }
  return losses;
}

uint64_t BurstDetector::habit_before(Timestamp time) const {
  uint64_t habit = 0;
  for (const auto& [hour, losses] : memory_.hourly_losses) {
    if (hour + 1h <= time) habit = std::max(habit, losses);
  }
  return habit;
}

// The bucket may also hold everyday losses from before the burst. One that leaks at a tenth of the
// burst's own rate was empty when the burst began.
BurstDetector::Burst BurstDetector::find_start() const {
  uint64_t total = 0;
  for (const Losses& losses : recent_) total += losses.count;
  auto middle = recent_.rbegin();
  uint64_t later = middle->count;
  while (2 * later < total) later += (++middle)->count;
  const double leak_per_s =
      static_cast<double>(later) / (FloatSeconds(recent_.back().at - middle->at).count() + 1) / 10;
  Burst burst;
  double level = 0;
  for (const Losses& losses : recent_) {
    level -= leak_per_s *
             FloatSeconds(std::max(losses.since, burst.last_seen) - burst.last_seen).count();
    if (level <= 0) burst = {losses.since};
    level = std::max(level, 0.0) + static_cast<double>(losses.count);
    burst = {std::min(burst.began, losses.since), losses.at, burst.losses + losses.count};
  }
  return burst;
}

void BurstDetector::count(uint64_t losses, Timestamp since, Timestamp now) {
  if (!recent_.empty()) {
    const uint64_t leak_per_hour = std::max(2 * habit_before(recent_.front().at), kLeastBurst);
    level_ -= static_cast<double>(leak_per_hour) *
              std::max(FloatSeconds(now - recent_.back().at) / 1h, 0.0);
  }
  if (level_ <= 0) recent_.clear();
  const uint64_t habit = habit_before(recent_.empty() ? now : recent_.front().at);
  level_ = std::max(level_, 0.0) + static_cast<double>(losses);
  recent_.push_back({since, now, losses});
  if (recent_.size() > kMaxRecentLosses) {
    recent_[1] = {std::min(recent_[0].since, recent_[1].since), recent_[0].at,
                  recent_[0].count + recent_[1].count};
    recent_.pop_front();
  }
  memory_.hourly_losses[std::chrono::floor<std::chrono::hours>(now)] += losses;
  memory_.hourly_losses.erase(memory_.hourly_losses.begin(),
                              memory_.hourly_losses.lower_bound(now - kHabitOf));

  if (level_ < static_cast<double>(std::max(10 * habit, kLeastBurst))) return;
  if (burst(now)) {
    memory_.burst->last_seen = now;
    memory_.burst->losses += losses;
  } else {
    memory_.burst = find_start();
    memory_.burst->habit = habit;
  }
}

void BurstDetector::dismiss() {
  memory_.burst.reset();
  recent_.clear();
  level_ = 0;
}

std::optional<BurstDetector::Burst> BurstDetector::burst(Timestamp now) const {
  return memory_.burst && now < memory_.burst->last_seen + kBurstStands ? memory_.burst
                                                                        : std::nullopt;
}

}  // namespace xlfs
