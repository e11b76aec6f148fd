#pragma once

#include <string>

#include "fusefs/posix/node.h"

namespace xlfs {

// What the kernel remembers of a mount. Thread-safe.
class KernelCache {
 public:
  virtual ~KernelCache() = default;
  // These only queue the work, so they may be called under a lock.
  virtual void forget_entry(NodeId parent, std::string name) = 0;
  virtual void forget_attributes(NodeId node) = 0;
  // Waits for what is queued. Never call it while serving the kernel or holding a lock.
  virtual void drain() = 0;
};

}  // namespace xlfs
