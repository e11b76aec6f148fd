#pragma once

#include <list>

#include "engine/api/fence.h"
#include "fusefs/settle/foreign_changes.h"
#include "fusefs/settle/parked_changes.h"
#include "fusefs/settle/settler.h"

namespace xlfs {

// The fence of a mounted store, and the mount's side of its leases.
class MountFence final : public Fence {
 public:
  MountFence(Tree& tree, Overlay& overlay, Settler& settler, ForeignChanges& foreign,
             ParkedChanges& parked)
      : tree_(tree), overlay_(overlay), settler_(settler), foreign_(foreign), parked_(parked) {}

  Result<void> settle(const KeyScope& scope) override;
  Result<std::unique_ptr<Lease>> lease(std::vector<KeyScope> scopes) override;

  // The other functions need the tree's lock.
  Result<void> settle(TreeLock& lock, const KeyScope& scope, bool with_open_files);
  bool has_unsettled(const KeyScope& scope) const;
  // Waits until no lease covers the node's own keys.
  void wait_for_node(TreeLock& lock, const Node& node);
  // Waits until no lease covers that name, or anything below it.
  void wait_for_name(TreeLock& lock, const Node& directory, std::string_view name);

 private:
  class HeldLease;
  // Store paths, each with whether it is a prefix that stands for all paths that start with it.
  using Scopes = std::map<std::string, bool, std::less<>>;

  std::vector<NodePtr> unsettled_in(const Scopes& scopes) const;
  void collect_stored(std::string_view path, bool is_prefix, std::set<Node*>& nodes) const;
  void collect_present(std::string_view path, bool is_prefix, std::set<Node*>& nodes) const;
  bool is_leased(std::string_view path, bool or_below) const;

  Tree& tree_;
  Overlay& overlay_;
  Settler& settler_;
  ForeignChanges& foreign_;
  ParkedChanges& parked_;
  std::list<Scopes> leases_;
  std::condition_variable lease_ended_;
};

}  // namespace xlfs
