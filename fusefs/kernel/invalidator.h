#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "fusefs/posix/kernel_cache.h"

struct fuse_session;

namespace xlfs {

// Tells the kernel what to forget, from a thread that holds no lock: the kernel may make it wait
// for a call that is still being served.
class Invalidator final : public KernelCache {
 public:
  explicit Invalidator(fuse_session* session);
  ~Invalidator() override { stop(); }

  void forget_entry(NodeId parent, std::string name) override { add({parent, std::move(name)}); }
  void forget_attributes(NodeId node) override { add({node, ""}); }
  void prune(std::vector<Surplus> nodes) override;
  void drain() override;
  // After this the session is not used, and requests are dropped.
  void stop();

 private:
  // With an empty name, the node's attributes.
  using Request = std::pair<NodeId, std::string>;

  void add(Request request);
  void run();
  void send_prune(const std::vector<Surplus>& nodes);

  fuse_session* session_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Request> queue_;
  std::vector<Surplus> surplus_;
  uint64_t added_ = 0;
  uint64_t done_ = 0;
  bool stopping_ = false;
  std::jthread thread_;
};

}  // namespace xlfs
