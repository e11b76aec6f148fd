#pragma once

#include "engine/base/lru_map.h"
#include "fusefs/settle/settler.h"

namespace xlfs {

constexpr std::string_view kHistoryName = ".at";

// The directory .at in the mount's root, whose entries are past states of the tree. It lists
// nothing, and makes an entry when its name is looked up. Two directories in it list the snapshots:
// one by their names, and one by their times, as Samba's Previous Versions expects. Every call
// needs the tree's lock.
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
  bool exists() const { return backing_.history() != nullptr || backing_.shared_past() != nullptr; }
  // Whether a node is .at, or one of the two directories of snapshots.
  bool is_index(const Node& node) const {
    return &node == node_.get() || &node == by_name_.get() || &node == by_time_.get();
  }
  // Whether a node is .at/PEER, the symlink to that peer's last cut, or such a link to a snapshot.
  bool is_peer_link(const Node& node) const {
    return !node.is_directory() && !node.links.empty() && node.links[0].parent == node_;
  }
  // Whether a node's name may stand for another node at the next lookup.
  bool is_fleeting(const Node& node) const {
    return is_peer_link(node) || (!node.links.empty() && node.links[0].parent == by_name_);
  }

  // The past state that a name in .at stands for.
  Result<HistoryView> view(TreeLock& lock, std::string_view name);
  // The names that an index lists, and its entry of that name, or null.
  std::vector<std::string> names_in(const Node& index) const;
  Result<NodePtr> find(TreeLock& lock, const NodePtr& index, std::string_view name);
  // As find(), but a running command is given the same entry each time.
  Result<NodePtr> find_for(TreeLock& lock, std::string_view name, const std::string& command);
  void forget_commands() { in_use_ = {}; }

 private:
  // What a running command has found, and when it last looked.
  struct InUse {
    NodePtr node;
    SteadyTime at;
  };

  Snapshots snapshots() const;
  // `name` is "" for .at itself.
  NodePtr make_index(std::string_view name);
  // `entry` is the name that the node gets in its index. With a `target`, the node is a symlink.
  Result<NodePtr> make_entry(TreeLock& lock, const NodePtr& index, const std::string& entry,
                             const HistoryView& view, std::string_view target);
  Result<NodePtr> find_moment(TreeLock& lock, std::string_view name);

  const Backing& backing_;
  Tree& tree_;
  Overlay& overlay_;
  Settler& settler_;
  const VolumeOptions& options_;
  const Clock& clock_;
  const NodePtr root_;
  const NodePtr node_ = make_index("");
  const NodePtr by_name_ = make_index(kSnapshotsName);
  const NodePtr by_time_ = make_index("previous-versions");
  LruMap<InUse> in_use_;
};

}  // namespace xlfs
