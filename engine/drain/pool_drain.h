#pragma once

#include <thread>

#include "engine/drain/key_mover.h"

namespace xlfs {

// Empties the pools that are being drained, while the site is in use. Thread-safe.
//
// It walks a pool and moves every key that it finds, until a walk finds none. What has been moved
// is no longer there, so a drain needs to remember nothing in order to go on after a crash. At the
// end it marks the pool as emptied, and the next opening of the store lets go of its drives.
class PoolDrain {
 public:
  // The references must outlive the drain.
  struct Wiring {
    const CommitLog::Wiring& store;
    CommitLog& log;
    Committer& committer;
    KeyLocks& locks;
    // Grows with each call that a user makes.
    std::function<uint64_t()> count_uses;
    // Fails while something other than a key keeps every pool from leaving.
    std::function<Result<void>()> check_may_finish;
    // May be empty.
    std::function<void()> on_emptied;
  };

  explicit PoolDrain(Wiring wiring) : wiring_(std::move(wiring)) {}
  ~PoolDrain() { stop(); }

  void start();
  void stop();
  // Goes as far as it can, on this thread.
  void run_once();
  // Ends the rest that follows an obstacle.
  void hurry() { not_before_ = SteadyTime(); }
  DrainProgress progress_of(const Pools::Pool& pool);

 private:
  // Gets a key's object path, and what the set has of it or why that cannot be read.
  using Visitor = std::function<Result<void>(const std::string& path, const Result<XlMeta>& meta)>;

  Result<void> walk(SetId set, const Visitor& visit);
  // Gives whether it found any key.
  Result<bool> move_keys(const Pools::Pool& pool, SetId set);
  // Gives false if a key has turned up after all.
  Result<bool> finish(const Pools::Pool& pool);
  Result<void> drain(const Pools::Pool& pool);

  const Wiring wiring_;
  const Pools& pools_ = wiring_.store.pools;
  // Held for a whole run.
  std::mutex run_mutex_;
  std::mutex mutex_;
  // By Pools::Pool::index.
  std::map<size_t, DrainProgress> progress_;
  std::atomic<SteadyTime> not_before_{};
  std::atomic<bool> stopping_ = false;
  std::jthread thread_;
};

}  // namespace xlfs
