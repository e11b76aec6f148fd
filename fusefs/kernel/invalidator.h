#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "fusefs/tree/kernel_cache.h"

struct fuse_session;

namespace xlfs {

// Tells the kernel what to forget. It does so from threads that hold no lock, because the kernel
// may make them wait for a call that is still being served.
class Invalidator final : public KernelCache {
 public:
  explicit Invalidator(fuse_session* session);
  ~Invalidator() override { stop(); }

  void forget_entry(NodeId parent, std::string name) override { add({parent, std::move(name)}); }
  void forget_attributes(NodeId node) override { add({node, ""}); }
  void prune(std::vector<Surplus> nodes) override;
  void count_waiting_directory(int change) override;
  void drain() override;
  // After this the session is not used, and requests are dropped.
  void stop();

 private:
  // A name in a directory to forget or, if the name is empty, the node's attributes.
  using Request = std::pair<NodeId, std::string>;

  // The requests that need the kernel's lock on one directory. The lane of kTopNode has those that
  // need no lock. Requests are numbered in the order in which they were added.
  struct Lane {
    std::set<Request> queued;
    // The lowest number among the queued requests, and among those that are being sent.
    uint64_t first_queued = UINT64_MAX;
    uint64_t first_taken = UINT64_MAX;
    // While a thread is sending this lane's requests: when it began to send the latest one.
    std::optional<SteadyTime> busy_since;
  };

  void add(Request request);
  void run();
  // The caller of the next three functions must hold `mutex_`.
  void send(std::unique_lock<std::mutex>& lock, NodeId directory);
  bool is_held_up(const Lane& lane) const;
  void add_thread_if_all_held_up();
  void send_prune(const std::vector<Surplus>& nodes);

  fuse_session* session_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<NodeId, Lane> lanes_;
  // The lanes that have requests but no thread, oldest first.
  std::deque<NodeId> ready_;
  std::set<NodeId> busy_;
  std::vector<Surplus> surplus_;
  bool is_pruning_ = false;
  uint64_t added_ = 0;
  int waiting_directories_ = 0;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace xlfs
