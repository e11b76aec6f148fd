#pragma once

#include "fusefs/journal/kept_node.h"
#include "fusefs/journal/recovery.h"
#include "fusefs/kept/kept_handles.h"
#include "fusefs/posix/data_calls.h"

namespace xlfs {

// Brings back the nodes and open files that the kernel knows from the last serving process, with
// the same ids. The journal must have been replayed. Every call needs the tree's lock.
class Takeover {
 public:
  Takeover(const Backing& backing, Tree& tree, Overlay& overlay, Journal& journal,
           KeptHandles& handles, Recovered& recovered);

  // This comes before anything else loads or settles a node. It does no I/O.
  Result<void> restore_nodes();

  // The rest needs the parts that are built on the mount's root.
  struct Calls {
    KernelNodes& nodes;
    HistoryDirectory& history;
    DataCalls& data;
  };
  Result<void> reopen_orphans(const Calls& calls);
  Result<void> reopen_files(TreeLock& lock, const Calls& calls);
  // Brings back the nodes below .at/, but for those whose state is no longer the same. Call it
  // last.
  Result<void> restore_past(TreeLock& lock, const Calls& calls);

 private:
  struct Entry {
    // Until the node has it.
    KeptBlock block;
    NodePtr node;
  };
  struct OpenFile {
    std::vector<uint64_t> handles;
    KeptNode kept;
  };

  // These give null for a node that cannot be brought back, or not yet.
  Result<NodePtr> build(NodeId id);
  Result<NodePtr> build_past(TreeLock& lock, HistoryDirectory& history, NodeId id);
  NodePtr make(NodeId id, KeptNode& kept);
  NodePtr attach(Entry& entry, NodePtr node);
  Result<void> reopen(TreeLock& lock, const Calls& calls, const NodePtr& node,
                      const OpenFile& open);
  // What is left of a version that may no longer be the current one.
  Result<Content> content_of(const StoredName& name) const;

  const Backing& backing_;
  Tree& tree_;
  Overlay& overlay_;
  KeptHandles& handles_;
  Recovered& recovered_;
  std::unordered_map<NodeId, Entry> entries_;
  std::vector<NodeId> past_;
  // The files that are still to be opened.
  std::map<NodeId, OpenFile> open_;
};

}  // namespace xlfs
