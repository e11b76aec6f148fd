#pragma once

#include "engine/api/fence.h"
#include "fusefs/mapping/caller.h"
#include "fusefs/posix/kernel_nodes.h"
#include "fusefs/posix/quota_guard.h"

namespace xlfs {

// The state of one opendir. For one thread at a time.
struct DirectoryCursor {
  // The segments as they were when reading began, so that offsets hold while the directory changes.
  std::vector<std::string> segments;
  bool is_loaded = false;
  // Counts the times that the segments were read.
  uint64_t loads = 0;
};

// Takes one entry, with the offset of the next, or gives false if it has no room. `status` is null
// for an entry that cannot be read. The sink runs under the tree's lock.
using DirectorySink =
    std::function<bool(const std::string& name, const NodeStatus* status, uint64_t next_offset)>;

// The calls that find, describe and list nodes. Thread-safe.
class LookupCalls {
 public:
  LookupCalls(const Backing& backing, Tree& tree, Overlay& overlay, Settler& settler,
              KernelNodes& nodes, HistoryDirectory& history, QuotaGuard& quotas,
              const VolumeOptions& options)
      : backing_(backing),
        tree_(tree),
        overlay_(overlay),
        settler_(settler),
        nodes_(nodes),
        history_(history),
        quotas_(quotas),
        options_(options) {}

  // The name "." finds a node by its id alone, as an NFS file handle needs.
  //
  // `command` may be empty. It gives a name for the calling process if that process's command line
  // contains `text`, and otherwise "".
  using CommandFinder = std::function<std::string(std::string_view text)>;
  Result<NodeStatus> lookup(NodeId parent, std::string_view name,
                            const CommandFinder& command = {});
  Result<NodeStatus> status(NodeId id);
  // How long the kernel may cache the absence of a name in `parent`.
  std::chrono::milliseconds miss_lifetime(NodeId parent);
  // With `counts`, each entry but "." and ".." counts as a lookup.
  Result<void> read_directory(NodeId id, DirectoryCursor& cursor, uint64_t offset, bool counts,
                              const DirectorySink& sink);
  // The kernel checks a node below .at/ against its past permissions. This checks that the caller
  // has `rights`, of R_OK and X_OK, today as well. It succeeds for any node outside .at/.
  Result<void> check_past(const PosixCaller& caller, NodeId id, mode_t rights);
  // Checks that the caller may see, or put back, a version that the file `inode` had at a store
  // path.
  // Any file that has the path now must be the caller's.
  Result<void> check_versions(const PosixCaller& caller, const std::string& path, InodeNumber inode,
                              bool restores);
  // Of the whole store or, given a node, within the quotas that cover it.
  Result<Capacity> capacity(std::optional<NodeId> id = {});
  // The store path of a node or, unless `name` is empty, of that entry in it. "" if it has none.
  std::string path_of(NodeId id, std::string_view name);
  // Whether the tree's lock can be had within that time.
  bool can_lock(std::chrono::milliseconds patience);
  Result<KeyScope> locate(std::string_view path);

  // Finds an entry for the other call classes, which hold the tree's lock. Null if there is none.
  Result<NodePtr> find(TreeLock& lock, const NodePtr& parent, std::string_view name);

 private:
  Result<NodePtr> find_by_id(TreeLock& lock, NodeId id);
  Result<Tree::Entries> entries_at(TreeLock& lock, const NodePtr& directory,
                                   const std::string& segment);

  const Backing& backing_;
  Tree& tree_;
  Overlay& overlay_;
  Settler& settler_;
  KernelNodes& nodes_;
  HistoryDirectory& history_;
  QuotaGuard& quotas_;
  const VolumeOptions& options_;
  const NodePtr& root_ = nodes_.root();
};

}  // namespace xlfs
