#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "peersync/replication/wire/work.h"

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
  // Counts as a busy worker while it lives.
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
  // About once a second.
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
  // Those of the last hour, by the second.
  std::deque<std::pair<SteadyTime, Tally>> failures_;
};

}  // namespace xlfs
