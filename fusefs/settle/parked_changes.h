#pragma once

#include <string_view>
#include <vector>

#include "fusefs/settle/foreign_changes.h"
#include "fusefs/settle/settler.h"
#include "fusefs/settle/volume_options.h"

namespace xlfs {

// What an operator can do about changes that cannot be stored. A path is a store path, and one that
// is empty or ends in '/' stands for all below it. Every call needs the tree's lock.
class ParkedChanges {
 public:
  ParkedChanges(Tree& tree, Overlay& overlay, Journal& journal, Settler& settler,
                ForeignChanges& foreign, const Clock& clock)
      : tree_(tree),
        overlay_(overlay),
        journal_(journal),
        settler_(settler),
        foreign_(foreign),
        clock_(clock) {}

  std::vector<ParkedFile> list(std::string_view path) const;
  // Tries to settle the changes now, and fails if any of them is still parked.
  Result<void> retry(TreeLock& lock, std::string_view path);
  // Drops the changes, so that the mount shows the stored state at `path` again.
  Result<void> discard(TreeLock& lock, std::string_view path);

 private:
  std::vector<NodePtr> nodes_at(std::string_view path) const;
  // Drops a node and all below it, and adds the stored paths that they had hidden to `uncovered`.
  void drop(const NodePtr& node, std::vector<std::string>& uncovered);

  Tree& tree_;
  Overlay& overlay_;
  Journal& journal_;
  Settler& settler_;
  ForeignChanges& foreign_;
  const Clock& clock_;
};

}  // namespace xlfs
