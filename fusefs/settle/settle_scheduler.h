#pragma once

#include <thread>

#include "fusefs/settle/settler.h"
#include "fusefs/settle/volume_options.h"

namespace xlfs {

// Decides when to settle, cut, flush and compact: on timers, and when a writer reaches a bound.
class SettleScheduler {
 public:
  SettleScheduler(const Backing& backing, Tree& tree, Overlay& overlay, Journal& journal,
                  Settler& settler, const VolumeOptions& options, const Logger& logger);
  ~SettleScheduler() { stop(); }

  void start();
  // Call this without the tree's lock.
  void stop();

  // Brings the overlay and the journal back within their bounds, if they are past them.
  Result<void> make_room(TreeLock& lock);
  uint64_t journal_limit_bytes() const;

 private:
  void repeat(std::chrono::milliseconds period, void (SettleScheduler::*work)(TreeLock&));
  void settle_due(TreeLock& lock);
  void flush(TreeLock& lock);
  Result<void> settle_where(TreeLock& lock, bool (*wanted)(const Node&, SteadyTime), bool is_cut);
  Result<void> spill_largest(TreeLock& lock);

  const Backing& backing_;
  Tree& tree_;
  Overlay& overlay_;
  Journal& journal_;
  Settler& settler_;
  const VolumeOptions& options_;
  const Logger& logger_;
  SteadyTime next_cut_;
  SteadyTime next_unseen_cut_;
  SteadyTime last_compaction_;
  std::atomic<bool> stopping_ = false;
  std::condition_variable stop_;
  std::jthread settling_;
  std::jthread flushing_;
};

}  // namespace xlfs
