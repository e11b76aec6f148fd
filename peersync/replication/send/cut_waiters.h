#pragma once

#include <list>

#include "peersync/replication/send/peer_link.h"

namespace xlfs {

// The fsyncs that wait for peers. One thread looks after them all. Thread-safe.
class CutWaiters {
 public:
  explicit CutWaiters(std::function<Links()> links) : links_(std::move(links)) {}
  ~CutWaiters() { stop(); }

  void add(CutWait wait);
  // Says that some peer has got further. The caller may hold any lock.
  void wake();
  // Fails the waits in progress, and all later ones.
  void stop();

 private:
  struct Waiter {
    CutWait wait;
    SteadyTime began = steady_now();
    // For each peer, the last time at which PeerLink::check_cut() found that it was not stuck.
    std::map<Uuid, SteadyTime> moved_at;
  };

  void run(const std::stop_token& stop);
  static std::optional<Result<void>> check(Waiter& waiter, const Links& links);

  const std::function<Links()> links_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::list<Waiter> arrivals_;
  bool is_woken_ = false;
  bool is_waiting_ = false;
  bool is_stopped_ = false;
  std::jthread thread_;
};

}  // namespace xlfs
