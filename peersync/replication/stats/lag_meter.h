#pragma once

#include <mutex>

#include "engine/api/batch.h"
#include "peersync/replication/wire/peer_status.h"

namespace xlfs {

// Measures how long changes take to reach one peer, and how fast a backlog drains. Thread-safe. It
// takes no lock but its own, so the caller may hold any.
class LagMeter {
 public:
  explicit LagMeter(const Clock& clock) : clock_(clock), started_at_(clock.now()) {}

  // Counts an owed change that has arrived. `written_at` is absent if only a walk found the change.
  void count_arrival(const std::string& bucket, uint64_t size_bytes,
                     std::optional<Timestamp> written_at);
  void count_round(const Throughput& round);
  void forget_bucket(const std::string& bucket);

  void lose_peer();
  // The peer has come online, and is owed the batches up to `until`.
  void begin_catch_up(BatchId until);
  // Absent unless a catch-up is in progress.
  std::optional<BatchId> catching_up_until();
  // Does nothing if another catch-up has begun since `until` was read.
  void end_catch_up(BatchId until);

  void describe(PeerStatus& status);

 private:
  struct Bucket {
    Tally delivered;
    // These three cover the arrivals of the latest minute.
    Timestamp minute_began;
    uint64_t samples = 0;
    std::chrono::duration<double> lag_sum{};
  };
  struct Backlog {
    BatchId until;
    SteadyTime began;
    Tally delivered;
  };

  const Clock& clock_;
  const Timestamp started_at_;
  LatencyHistogram lag_;
  LatencyHistogram steady_lag_;

  std::mutex mutex_;
  std::map<std::string, Bucket, std::less<>> buckets_;
  Throughput sending_;
  // While the peer is online, exactly one of these two is set.
  std::optional<Backlog> draining_;
  std::optional<Timestamp> steady_since_;
  std::optional<CatchUp> longest_catch_up_;
};

}  // namespace xlfs
