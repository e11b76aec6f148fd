#pragma once

#include "engine/base/lru_map.h"
#include "fusefs/settle/settler.h"

namespace xlfs {

constexpr std::string_view kHistoryName = ".at";

// The directory .at in the mount's root, whose entries are past states of the tree. It lists
// nothing, and makes an entry when its name is looked up. Every call needs the tree's lock.
class HistoryDirectory {
 public:
  HistoryDirectory(const Backing& backing, Tree& tree, Overlay& overlay, Settler& settler,
                   const VolumeOptions& options, const Clock& clock, NodePtr root)
      : backing_(backing),
        tree_(tree),
        overlay_(overlay),
        settler_(settler),
        options_(options),
        clock_(clock),
        root_(std::move(root)) {}

  const NodePtr& node() const { return node_; }
  // Whether the mount shows .at at all.
  bool exists() const { return backing_.history() != nullptr; }
  // Whether a node is .at/PEER, the symlink to that peer's last cut.
  bool is_peer_link(const Node& node) const {
    return !node.is_directory() && !node.links.empty() && node.links[0].parent == node_;
  }

  // The past state that a name in .at stands for.
  Result<HistoryView> view(TreeLock& lock, std::string_view name);
  // The entry of that name, or null.
  Result<NodePtr> find(TreeLock& lock, std::string_view name);
  // As find(), but a running command is given the same entry each time.
  Result<NodePtr> find_for(TreeLock& lock, std::string_view name, const std::string& command);
  void forget_commands() { in_use_ = {}; }

 private:
  // What a running command has found, and when it last looked.
  struct InUse {
    NodePtr node;
    SteadyTime at;
  };

  NodePtr make_node();

  const Backing& backing_;
  Tree& tree_;
  Overlay& overlay_;
  Settler& settler_;
  const VolumeOptions& options_;
  const Clock& clock_;
  const NodePtr root_;
  const NodePtr node_ = make_node();
  LruMap<InUse> in_use_;
};

}  // namespace xlfs
