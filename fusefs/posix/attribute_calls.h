#pragma once

#include "fusefs/posix/data_calls.h"

namespace xlfs {

struct AttributeChange {
  // A time to set. If it is empty, the present time is set.
  using Time = std::optional<FileTime>;

  std::optional<mode_t> mode;
  std::optional<uid_t> uid;
  std::optional<gid_t> gid;
  std::optional<uint64_t> size_bytes;
  std::optional<Time> atime;
  std::optional<Time> mtime;
  // Clears setuid and setgid as a write or a change of owner does, before `mode` is set.
  bool drops_privileges = false;
};

enum class XattrMode { kEither, kCreate, kReplace };

// The calls that change modes, owners and times, and that read and change extended attributes.
// Thread-safe.
class AttributeCalls {
 public:
  AttributeCalls(const Backing& backing, Tree& tree, Overlay& overlay, Journal& journal,
                 MountFence& fence, KernelNodes& nodes, HistoryDirectory& history,
                 LookupCalls& lookups, DataCalls& data, Admission& admission,
                 const VolumeOptions& options, const Clock& clock)
      : backing_(backing),
        tree_(tree),
        overlay_(overlay),
        journal_(journal),
        fence_(fence),
        nodes_(nodes),
        history_(history),
        lookups_(lookups),
        data_(data),
        admission_(admission),
        options_(options),
        clock_(clock) {}

  Result<NodeStatus> set_attributes(NodeId id, const AttributeChange& change,
                                    const PosixCaller& caller = {});
  // As AttributeChange::drops_privileges, but changes nothing if neither bit is to be cleared.
  Result<void> drop_privileges(NodeId id, const PosixCaller& caller);
  Result<std::string> get_xattr(NodeId id, std::string_view name);
  Result<std::vector<std::string>> list_xattrs(const PosixCaller& caller, NodeId id);
  Result<void> set_xattr(const PosixCaller& caller, NodeId id, std::string_view name,
                         std::string_view value, XattrMode mode);
  Result<void> remove_xattr(NodeId id, std::string_view name);

 private:
  Result<void> edit(NodeId id, const std::function<Result<void>(Attributes&)>& change);
  // The bits that AttributeChange::drops_privileges clears. `is_checked` says that the kernel has
  // allowed the caller's change.
  Result<mode_t> privileges_of(NodeId id, const PosixCaller& caller, bool is_checked);
  Result<std::string> replication_state(TreeLock& lock, const Node& node);

  const Backing& backing_;
  Tree& tree_;
  Overlay& overlay_;
  Journal& journal_;
  MountFence& fence_;
  KernelNodes& nodes_;
  HistoryDirectory& history_;
  LookupCalls& lookups_;
  DataCalls& data_;
  Admission& admission_;
  const VolumeOptions& options_;
  const Clock& clock_;
};

}  // namespace xlfs
