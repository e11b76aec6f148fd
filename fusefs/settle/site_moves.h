#pragma once

#include "fusefs/journal/overlay.h"

namespace xlfs {

// Settles the rename of a directory by having another host's site move it, with all that is below.
// The nodes in memory then learn their new places. Every call needs the tree's lock and the
// settler's turn.
class SiteMoves {
 public:
  // Unsettled nodes that are to be stored before a directory moves.
  struct Obstacles {
    // Without these the move is not possible, or would show the directory to more people.
    std::vector<NodePtr> in_the_way;
    // These are stored below it, but no longer belong there.
    std::vector<NodePtr> leaving;
  };

  // `mover` is null for any other store. The rest must outlive this object.
  SiteMoves(DirectoryMover* mover, Tree& tree, Overlay& overlay, Journal& journal);

  Obstacles obstacles_to(Node& directory) const;
  // After an error the move stays open, and nothing else may be settled until finish() succeeds.
  Result<DirectoryMover::Verdict> move(TreeLock& lock, const Node& directory);
  bool is_open() const { return mover_ != nullptr && mover_->open_move(); }
  // Sees the open move through, if there is one.
  Result<DirectoryMover::Verdict> finish(TreeLock& lock);

 private:
  DirectoryMover* const mover_;
  Tree& tree_;
  Overlay& overlay_;
  Journal& journal_;
};

}  // namespace xlfs
