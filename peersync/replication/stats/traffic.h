#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "peersync/replication/wire/work.h"

// The meters behind a peer's status and metrics. Each link has a Traffic for rates and failures, a
// LagMeter for delays, and a LogTally for the backlog in the change log. Their describe() methods
// fill in one PeerStatus. A site has one WriteMeter, from which DrainEstimate predicts how long a
// backlog will take. Nothing here is saved, so every count starts again with the daemon.
namespace xlfs {

// Turns measurements into a Gauge.
class Series {
 public:
  void add(double value);
  const Gauge<double>& gauge() const { return gauge_; }

 private:
  Gauge<double> gauge_;
  double count_ = 0;
};

// Counts the changes that this site makes. Thread-safe.
class WriteMeter {
 public:
  void count(const CommittedBatch& batch);
  WriteVolume volume();

 private:
  std::mutex mutex_;
  WriteVolume volume_;
  SteadyTime minute_began_ = steady_now();
  Tally this_minute_;
};

// Counts what one link moves, for its status. Thread-safe.
class Traffic {
 public:
  // Counts as one busy worker for as long as it exists.
  class Transfer {
   public:
    explicit Transfer(Traffic& traffic);
    Transfer(const Transfer&) = delete;
    ~Transfer() { --traffic_.transfers_; }

   private:
    Traffic& traffic_;
  };

  void count_delivery() { ++sent_count_; }
  uint64_t sent_count() const { return sent_count_; }
  void count_failure(uint64_t size_bytes);
  // Call this about once a second.
  void sample(uint64_t sent_bytes);
  void describe(PeerStatus& status);

 private:
  std::atomic<uint64_t> sent_count_ = 0;
  std::atomic<unsigned> transfers_ = 0;
  std::mutex mutex_;
  unsigned peak_transfers_ = 0;
  SteadyTime sampled_at_ = steady_now();
  uint64_t sampled_bytes_ = 0;
  Series bytes_per_s_;
  Series workers_;
  Tally failed_;
  // The failures of the last hour, by the second.
  std::deque<std::pair<SteadyTime, Tally>> failures_;
};

}  // namespace xlfs
