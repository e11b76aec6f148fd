#include "peersync/replication/stats/traffic.h"

#include <algorithm>
#include <utility>

namespace xlfs {

void Series::add(double value) {
  gauge_.current = value;
  gauge_.average += (value - gauge_.average) / ++count_;
  gauge_.max = std::max(gauge_.max, value);
}

void WriteMeter::count(const CommittedBatch& batch) {
  Tally made;
  for (const Change& change : batch.changes) {
    if (concerns_peers(batch, change)) made += tally_of(change);
  }
  const auto now = steady_now();
  const std::lock_guard lock(mutex_);
  if (now - minute_began_ >= 1min) {
    minute_began_ = now;
    this_minute_ = {};
  }
  this_minute_ += made;
  volume_.total += made;
  Tally& busiest = volume_.busiest_minute;
  busiest = {std::max(busiest.count, this_minute_.count),
             std::max(busiest.size_bytes, this_minute_.size_bytes)};
}

WriteVolume WriteMeter::volume() {
  const std::lock_guard lock(mutex_);
  return volume_;
}

Traffic::Transfer::Transfer(Traffic& traffic) : traffic_(traffic) {
  const std::lock_guard lock(traffic.mutex_);
  traffic.peak_transfers_ = std::max(traffic.peak_transfers_, ++traffic.transfers_);
}

void Traffic::count_failure(uint64_t size_bytes) {
  const SteadyTime now = steady_now();
  const std::lock_guard lock(mutex_);
  if (failures_.empty() || now - failures_.back().first >= 1s) failures_.emplace_back(now, Tally());
  failures_.back().second += {1, size_bytes};
  failed_ += {1, size_bytes};
}

void Traffic::sample(uint64_t sent_bytes) {
  const SteadyTime now = steady_now();
  const std::lock_guard lock(mutex_);
  const std::chrono::duration<double> elapsed = now - std::exchange(sampled_at_, now);
  const uint64_t moved = sent_bytes - std::exchange(sampled_bytes_, sent_bytes);
  bytes_per_s_.add(static_cast<double>(moved) / elapsed.count());
  workers_.add(std::exchange(peak_transfers_, transfers_.load()));
  while (!failures_.empty() && now - failures_.front().first > 1h) failures_.pop_front();
}

void Traffic::describe(PeerStatus& status) {
  const SteadyTime now = steady_now();
  const std::lock_guard lock(mutex_);
  status.sent_count = sent_count_;
  status.bytes_per_s = bytes_per_s_.gauge();
  status.workers = workers_.gauge();
  status.failed_total = failed_;
  for (const auto& [when, tally] : failures_) {
    status.failed_last_hour += tally;
    if (now - when <= 1min) status.failed_last_minute += tally;
  }
}

}  // namespace xlfs
