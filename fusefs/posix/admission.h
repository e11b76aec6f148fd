#pragma once

#include "fusefs/posix/quota_guard.h"
#include "fusefs/settle/settle_scheduler.h"

namespace xlfs {

// Checks a change before the mount takes it: against the role, quota, space and the store's limits.
// Nothing is refused for policy later, when it settles. Every call needs the tree's lock.
class Admission {
 public:
  // The space that a change needs. A removal needs none.
  struct Room {
    uint64_t bytes = 0;
    uint64_t files = 0;
  };

  Admission(const Backing& backing, Tree& tree, Overlay& overlay, Journal& journal,
            Settler& settler, SettleScheduler& scheduler, QuotaGuard& quotas,
            const VolumeOptions& options, const Logger& logger)
      : backing_(backing),
        tree_(tree),
        overlay_(overlay),
        journal_(journal),
        settler_(settler),
        scheduler_(scheduler),
        quotas_(quotas),
        options_(options),
        logger_(logger) {}

  // Checks that a node, or one name in a directory, may be changed now. Waits for room in the
  // overlay.
  Result<void> admit(TreeLock& lock, const Node& node, Room room, std::string_view name = {});
  Result<void> ask_guards(const Node& node, std::string_view name, uint64_t added_bytes);
  // Fails if a shared store would have to copy the node, or what is below it, and could not.
  Result<void> check_copyable(TreeLock& lock, const Node& node);
  Result<void> check_can_encrypt();
  // Fails if the store could not hold a node with these attributes, where it is or under a new
  // name.
  Result<void> check_fits(const Node& node, const Attributes& attributes) const;
  Result<void> check_fits(const Node& parent, std::string_view name, const Attributes& attributes,
                          uint32_t foreign_metadata_bytes) const;
  // Checks the keys that all nodes below a directory would have if it moved to `path`. Without
  // `loads`, only the nodes in memory are checked.
  Result<void> check_all_fit(TreeLock& lock, const NodePtr& directory, const std::string& path,
                             bool loads);
  // Checks that an open file may be written, and then have this size.
  Result<void> admit_size(TreeLock& lock, Node& file, uint64_t size_bytes);
  // Counts what was written toward the size of the file's bucket.
  void note_size(Node& file);

  QuotaGuard& quotas() { return quotas_; }

 private:
  Result<void> check_room(TreeLock& lock, Room room);

  const Backing& backing_;
  Tree& tree_;
  Overlay& overlay_;
  Journal& journal_;
  Settler& settler_;
  SettleScheduler& scheduler_;
  QuotaGuard& quotas_;
  const VolumeOptions& options_;
  const Logger& logger_;
  ObjectStore& store_ = backing_.store();
  bool warned_of_key_ = false;
};

}  // namespace xlfs
