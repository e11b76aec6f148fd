#pragma once

#include "fusefs/posix/admission.h"
#include "fusefs/posix/lookup_calls.h"
#include "fusefs/settle/mount_fence.h"

namespace xlfs {

enum class RenameMode { kReplace, kNoReplace, kExchange };

// The calls that make, move and remove names. Thread-safe.
//
// Each call looks up what it needs, which may release the tree's lock, and repeats the lookups
// until none of them did. From there to the journal record the lock is held, so the change is
// atomic.
class NameCalls {
 public:
  NameCalls(const Backing& backing, Tree& tree, Overlay& overlay, Journal& journal,
            Settler& settler, MountFence& fence, ForeignChanges& foreign, ConflictLog& conflicts,
            KernelNodes& nodes, HistoryDirectory& history, LookupCalls& lookups,
            Admission& admission, const VolumeOptions& options, const Clock& clock,
            const Logger& logger)
      : backing_(backing),
        tree_(tree),
        overlay_(overlay),
        journal_(journal),
        settler_(settler),
        fence_(fence),
        foreign_(foreign),
        conflicts_(conflicts),
        nodes_(nodes),
        history_(history),
        lookups_(lookups),
        admission_(admission),
        options_(options),
        clock_(clock),
        logger_(logger) {}

  // `mode` includes the type, and `target` is for a symlink. With `opens`, the new file is also
  // opened for writing.
  struct NewNode {
    mode_t mode = 0;
    uint64_t device = 0;
    std::string_view target;
    bool opens = false;
  };
  Result<NodeStatus> make(const PosixCaller& caller, NodeId parent, std::string_view name,
                          const NewNode& what);
  // For O_TMPFILE: makes a file without a name, open for writing.
  Result<NodeStatus> make_nameless(const PosixCaller& caller, NodeId parent, mode_t mode,
                                   bool is_linkable);
  Result<NodeStatus> link(NodeId id, NodeId parent, std::string_view name);
  Result<void> unlink(NodeId parent, std::string_view name);
  Result<void> rmdir(NodeId parent, std::string_view name);
  // With `whiteout_by`, that caller's character device 0:0 takes the old name, as overlays need.
  Result<void> rename(NodeId parent, std::string_view name, NodeId new_parent,
                      std::string_view new_name, RenameMode mode,
                      const PosixCaller* whiteout_by = nullptr);

  // As Volume::move_directory.
  using KeyCheck = std::function<Result<void>()>;
  Result<void> move_directory(const DirectoryMove& move, const KeyCheck& check_keys);

  // Gives a name again to an open file that another writer has replaced. Needs the tree's lock.
  Result<void> revive(TreeLock& lock, const NodePtr& node);

 private:
  struct Rename;

  Result<NodePtr> claim_name(TreeLock& lock, const NodePtr& parent, std::string_view name);
  Result<void> check_empty(TreeLock& lock, const NodePtr& directory);
  Result<NodePtr> find_shadowed(TreeLock& lock, const NodePtr& parent, const Node& directory);
  void unshadow(const NodePtr& file, const NodePtr& parent, std::string_view name, Timestamp now);
  void note_new_names(const NodePtr& node, Timestamp now);
  void touch(const NodePtr& directory, Timestamp now);
  Result<void> publish_name(TreeLock& lock, const Node& parent, std::string_view name);
  Result<NodeStatus> make_bucket(TreeLock& lock, std::string_view name, Attributes attributes);
  Result<void> remove_bucket(TreeLock& lock, const NodePtr& bucket);
  // These are defined in name_calls_rename.cc.
  Result<void> carry_out(TreeLock& lock, Rename& rename, const PosixCaller* whiteout_by);
  Result<void> ready_shared_store(TreeLock& lock, const Rename& rename);
  Result<void> prepare(TreeLock& lock, Rename& rename);
  Result<void> check_quotas(TreeLock& lock, const Rename& rename);
  Result<void> check_moves_fit(TreeLock& lock, const Rename& rename, bool loads);

  const Backing& backing_;
  Tree& tree_;
  Overlay& overlay_;
  Journal& journal_;
  Settler& settler_;
  MountFence& fence_;
  ForeignChanges& foreign_;
  ConflictLog& conflicts_;
  KernelNodes& nodes_;
  HistoryDirectory& history_;
  LookupCalls& lookups_;
  Admission& admission_;
  const VolumeOptions& options_;
  const Clock& clock_;
  const Logger& logger_;
  ObjectStore& store_ = backing_.store();
};

}  // namespace xlfs
