#include "peersync/replication/stats/lag_meter.h"

#include <algorithm>

namespace xlfs {

void LagMeter::count_arrival(const std::string& bucket, uint64_t size_bytes,
                             std::optional<Timestamp> written_at) {
  const Timestamp now = clock_.now();
  const std::lock_guard lock(mutex_);
  Bucket& share = buckets_[bucket];
  share.delivered += {1, size_bytes};
  if (draining_) draining_->delivered += {1, size_bytes};
  if (!written_at) return;

  const std::chrono::nanoseconds lag = std::max(now - *written_at, 0ns);
  lag_.record(lag);
  if (steady_since_ && *written_at >= *steady_since_) steady_lag_.record(lag);
  if (std::chrono::abs(now - share.minute_began) >= 1min) share = {share.delivered, now};
  ++share.samples;
  share.lag_sum += lag;
}

void LagMeter::count_round(const Throughput& round) {
  const std::lock_guard lock(mutex_);
  sending_.delivered += round.delivered;
  sending_.time += round.time;
}

void LagMeter::forget_bucket(const std::string& bucket) {
  const std::lock_guard lock(mutex_);
  buckets_.erase(bucket);
}

void LagMeter::lose_peer() {
  const std::lock_guard lock(mutex_);
  draining_.reset();
  steady_since_.reset();
}

void LagMeter::begin_catch_up(BatchId until) {
  const std::lock_guard lock(mutex_);
  draining_ = {until, steady_now()};
  steady_since_.reset();
}

std::optional<BatchId> LagMeter::catching_up_until() {
  const std::lock_guard lock(mutex_);
  return draining_ ? std::optional(draining_->until) : std::nullopt;
}

void LagMeter::end_catch_up(BatchId until) {
  const Timestamp now = clock_.now();
  const std::lock_guard lock(mutex_);
  if (!draining_ || draining_->until != until) return;
  const Throughput drained{draining_->delivered, steady_now() - draining_->began};
  draining_.reset();
  steady_since_ = now;
  if (drained.delivered.count > 0 &&
      (!longest_catch_up_ || drained.time > longest_catch_up_->throughput.time)) {
    longest_catch_up_ = {drained, now};
  }
}

void LagMeter::describe(PeerStatus& status) {
  const std::lock_guard lock(mutex_);
  status.measured_since = started_at_;
  status.lag = lag_.counts();
  status.steady_lag = steady_lag_.counts();
  status.sending = sending_;
  status.catch_up = longest_catch_up_;
  for (const auto& [name, bucket] : buckets_) {
    BucketShare& share = status.buckets[name];
    share.delivered = bucket.delivered;
    if (bucket.samples == 0) continue;
    share.recent_lag = std::chrono::duration_cast<std::chrono::nanoseconds>(
        bucket.lag_sum / static_cast<double>(bucket.samples));
  }
}

}  // namespace xlfs
