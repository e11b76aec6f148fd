#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "catalog/warehouse/warehouses.h"

namespace xlfs::catalog {

// The thread that keeps the warehouses current. On a replica it checks a table as soon as one of
// its files arrives, unless the replica is paused, and also polls the tables that are behind, in
// cycles over all warehouses. On a primary it only saves the pointers. Thread-safe.
class ReplicaPoller {
 public:
  // Asks the primary to send these keys of a warehouse again.
  using Asker = std::function<void(const std::string& warehouse, std::vector<std::string> keys)>;

  // The references must outlive the poller.
  ReplicaPoller(Context& context, Warehouses& warehouses, Asker ask)
      : context_(context), warehouses_(warehouses), ask_(std::move(ask)) {}

  void start();
  void stop();

  void wake();
  void start_cycle_now();
  // Ends the cycle that is running, and begins the next after a whole interval.
  void postpone_cycle();
  // Full cycles that have ended since the start.
  uint64_t cycles() const { return cycles_; }

 private:
  // What is left to do in one warehouse.
  struct Poll {
    std::shared_ptr<Warehouse> warehouse;
    // The tables that are still to be checked. Absent until this poll has begun.
    std::optional<std::vector<Uuid>> tables;
  };

  void run(const std::stop_token& stop);
  void attend();
  // Gives whether the poll is done.
  bool step(Poll& poll, const Settings& settings);

  Context& context_;
  Warehouses& warehouses_;
  const Asker ask_;
  std::atomic<uint64_t> cycles_ = 0;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool woken_ = false;
  bool cycle_wanted_ = true;
  bool cycle_postponed_ = false;
  std::jthread thread_;
};

}  // namespace xlfs::catalog
