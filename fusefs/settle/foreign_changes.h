#pragma once

#include "fusefs/journal/overlay.h"
#include "fusefs/tree/kernel_cache.h"

namespace xlfs {

// Brings the nodes in memory, and the kernel, up to date with what S3, peers and other hosts
// commit. A file that was replaced is displaced: it loses its name, and open handles keep its
// bytes. But if a peer has only added to the end of a file, its readers go on to the new bytes.
class ForeignChanges final : public ChangeListener {
 public:
  ForeignChanges(StoreReader& store, Tree& tree, Overlay& overlay, Journal& journal,
                 const Clock& clock);

  void on_commit(const CommittedBatch& batch) override;
  // For a batch of which the last serving process may or may not have told the kernel.
  void repeat(const CommittedBatch& batch);

  // The other functions need the tree's lock. `kernel` is null while nothing is mounted.
  void set_kernel(std::shared_ptr<KernelCache> kernel, NodeId root);
  const std::shared_ptr<KernelCache>& kernel() const { return kernel_; }
  void forget_entry(const Node& parent, const std::string& name);
  // Call this after any change to a settled node.
  void forget_attributes(Node& node);
  void displace(const NodePtr& node);
  // Makes the mount show a stored path that a node has stopped hiding.
  void show_again(TreeLock& lock, std::string_view path);

 private:
  // The node that has the file of `change` open, or null.
  NodePtr open_node_of(const Change& change) const;
  // Null if that fails, or if the node has been closed or stored anew meanwhile.
  std::shared_ptr<const OpenVersion> open_current(
      TreeLock& lock, const Node& node, const std::function<bool(const OpenVersion&)>& accepts);
  void take_folded(TreeLock& lock, const Change& change);
  void follow_growth(TreeLock& lock, const Change& change);
  void refresh(TreeLock& lock, const Change& change);
  void refresh_hard_links(TreeLock& lock, const Change& change, const std::string& path);
  // Brings one segment of `parent` up to date. Gives false if a directory is still there.
  bool reconcile(TreeLock& lock, const NodePtr& parent, std::string_view segment);
  void reconcile_nodes(const Node& parent, std::string_view segment, const StoredEntries& stored);
  void reconcile_file(const Node& parent, const Tree::Entry& entry, const StoredEntries& stored);
  void reconcile_links(Node& node, const StoredEntry& entry);
  // Takes one of its names from a settled file that has others.
  void detach_name(const NodePtr& node, const std::string& path);
  void reconcile_directory(const Node& parent, const NodePtr& node, const StoredEntries& stored);

  StoreReader& store_;
  Tree& tree_;
  Overlay& overlay_;
  Journal& journal_;
  const Clock& clock_;
  std::shared_ptr<KernelCache> kernel_;
  NodeId root_{};
};

}  // namespace xlfs
