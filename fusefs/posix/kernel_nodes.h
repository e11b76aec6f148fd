#pragma once

#include <sys/stat.h>

#include "fusefs/posix/history_directory.h"

namespace xlfs {

struct NodeStatus {
  NodeId id{};
  struct stat stat {};
  // How long the kernel may cache this status.
  std::chrono::milliseconds lifetime{};
  // Below .at/ the kernel must not cache names, or it would skip check_past() for the next caller.
  bool is_past = false;
};

inline Error stale() {
  return Error(ErrorCode::kStale, "the file is gone");
}

// The nodes that the kernel knows by their ids. A call that returns a NodeStatus for a name counts
// one reference to the node, and its id stays valid until forget() has taken them all back.
class KernelNodes {
 public:
  KernelNodes(Tree& tree, Overlay& overlay, Journal& journal, ForeignChanges& foreign,
              HistoryDirectory& history, const VolumeOptions& options, NodePtr root)
      : tree_(tree),
        overlay_(overlay),
        journal_(journal),
        foreign_(foreign),
        history_(history),
        options_(options),
        root_(std::move(root)) {}

  // Attaching null forgets all references and handles, as an unmount does.
  void attach(std::shared_ptr<KernelCache> kernel);
  void forget(NodeId id, uint64_t references);

  // The other functions need the tree's lock.
  const NodePtr& root() const { return root_; }
  Result<NodePtr> node(NodeId id) const;
  Result<NodePtr> directory(NodeId id) const;
  NodeStatus describe(const Node& node) const;
  std::chrono::milliseconds lifetime_of(const Node& node) const;
  // Describes a node, and counts a reference to it.
  NodeStatus refer(const NodePtr& node);
  void drop_if_unused(NodeId id);
  // For a node that the kernel knows from the last serving process.
  void take_over(const NodePtr& node) {
    if (node != root_) referenced_.emplace(node->id, node);
  }

  std::vector<std::string> stored_paths() const;

 private:
  void shed_nodes();

  Tree& tree_;
  Overlay& overlay_;
  Journal& journal_;
  ForeignChanges& foreign_;
  HistoryDirectory& history_;
  const VolumeOptions& options_;
  const NodePtr root_;
  std::unordered_map<NodeId, NodePtr> referenced_;
  // The hash bucket at which shed_nodes() goes on, and how many nodes were added since it last ran.
  size_t next_bucket_ = 0;
  size_t added_since_shedding_ = 0;
};

}  // namespace xlfs
