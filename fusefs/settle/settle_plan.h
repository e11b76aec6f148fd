#pragma once

#include <unordered_set>

#include "fusefs/tree/tree.h"

namespace xlfs {

// Chooses the nodes of one batch. A node is taken only with all that it depends on: the new
// directories above it, those with new permissions, and whatever must leave the keys that it takes.
// So no batch overwrites what the journal still builds on, and no rename is half stored.
//
// A store whose commits are not atomic may take any part of a batch. There a node waits until a
// live node that it depends on has gone in an earlier batch.
class SettlePlan {
 public:
  struct Limits {
    size_t groups = SIZE_MAX;
    size_t nodes = SIZE_MAX;
    // This is limited because a batch holds small files in memory.
    uint64_t small_file_bytes = UINT64_MAX;
    // A node that has failed to settle since this time is left out, with all that depends on it.
    SteadyTime failed_since;
  };

  // Takes from `wanted` in order, until a limit is reached. Needs the tree's lock throughout.
  SettlePlan(const Tree& tree, const std::vector<NodePtr>& wanted, Limits limits);

  const std::vector<NodePtr>& nodes() const { return nodes_; }
  // The number of sets of nodes that could each have been a batch of its own.
  size_t groups() const { return groups_; }
  bool is_full() const;
  bool takes(const Node& node) const { return taken_.contains(&node); }
  // Renamed directories that stand in the way until their entries are loaded and carried along.
  const std::vector<NodePtr>& to_expand() const { return to_expand_; }
  // In a shared store: one file of a cycle in which each waits for the next one's key. May be null.
  const NodePtr& deadlocked() const { return deadlocked_; }

 private:
  void add(Node& node);
  // Adds a node with its dependencies. If another node must go in an earlier batch, gives that
  // node.
  Node* add_group(Node& node);
  void add_removed_directories();
  // Adds the renamed directory whose new marker is made from this old one. False if it cannot yet.
  bool take_mover(const Node& left_behind);
  // False if the node cannot settle yet.
  bool add_dependencies(Node& node, std::vector<Node*>& pending);
  bool is_in_place(Node& directory);
  bool must_expand(Node& directory);
  bool must_expand_below(const std::string& prefix);
  // The unsettled file that is stored at `path` but no longer belongs there, or null.
  Node* file_leaving(std::string_view path) const;

  const Tree& tree_;
  const bool is_atomic_ = tree_.traits().commits_atomically;
  Limits limits_;
  std::vector<NodePtr> nodes_;
  std::unordered_set<const Node*> taken_;
  std::vector<Node*> removed_directories_;
  std::unordered_map<const Node*, bool> in_place_;
  std::vector<NodePtr> to_expand_;
  Node* blocker_ = nullptr;
  std::unordered_set<const Node*> blocked_;
  NodePtr deadlocked_;
  size_t groups_ = 0;
  uint64_t small_file_bytes_ = 0;
};

}  // namespace xlfs
