#pragma once

#include <string>
#include <vector>

#include "fusefs/tree/node.h"

namespace xlfs {

// Makes the kernel forget what it has cached of a mount. Thread-safe.
class KernelCache {
 public:
  virtual ~KernelCache() = default;
  // These only queue the work, so they may be called under a lock.
  virtual void forget_entry(NodeId parent, std::string name) = 0;
  virtual void forget_attributes(NodeId node) = 0;
  // A node for the kernel to drop if nothing uses it. Older kernels can do so only given its name.
  struct Surplus {
    NodeId node{};
    NodeId parent{};
    std::string name;
  };
  virtual void prune(std::vector<Surplus> nodes) = 0;
  // Counts the calls that hold the kernel's lock on a directory while they wait for a peer. That
  // peer may in turn be waiting for drain(), so drain() skips the work that such a call holds up.
  virtual void count_waiting_directory(int change) = 0;
  // Waits for the queued work. Never call it while serving the kernel or holding a lock.
  virtual void drain() = 0;
};

}  // namespace xlfs
