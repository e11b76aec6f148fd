#pragma once

#include "engine/base/memory_budget.h"
#include "fusefs/tree/tree.h"

namespace xlfs {

// A small file's stored bytes are in memory while it is open, since its version may be removed at
// any time. This keeps those within their share of the memory budget, by moving some to staged
// parts. Every call needs the tree's lock.
class HeldFiles {
 public:
  HeldFiles(const Backing& backing, Tree& tree) : backing_(backing), tree_(tree) {}

  // Call this when a file has taken the parts of a stored version, and when it has been closed.
  void count(const Node& node);
  // Moves bytes to the drives while the share is overdrawn. If that fails, they stay in memory.
  void make_room(TreeLock& lock);

 private:
  Result<void> move_to_drives(TreeLock& lock, const std::vector<NodePtr>& nodes);

  const Backing& backing_;
  Tree& tree_;
  std::map<NodeId, MemoryLease> leases_;
};

}  // namespace xlfs
