#pragma once

#include <string>
#include <vector>

#include "fusefs/tree/node.h"

namespace xlfs {

// What the kernel remembers of a mount. Thread-safe.
class KernelCache {
 public:
  virtual ~KernelCache() = default;
  // These only queue the work, so they may be called under a lock.
  virtual void forget_entry(NodeId parent, std::string name) = 0;
  virtual void forget_attributes(NodeId node) = 0;
  // A node to drop from memory, if nothing uses it. Without a name, that may not be possible.
  struct Surplus {
    NodeId node{};
    NodeId parent{};
    std::string name;
  };
  virtual void prune(std::vector<Surplus> nodes) = 0;
  // Counts the calls that hold a directory's lock while they wait for a peer. That peer may in turn
  // be waiting for drain(), which therefore passes over what such a call holds up.
  virtual void count_waiting_directory(int change) = 0;
  // Waits for what is queued. Never call it while serving the kernel or holding a lock.
  virtual void drain() = 0;
};

}  // namespace xlfs
