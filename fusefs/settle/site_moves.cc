#include "fusefs/settle/site_moves.h"

#include "fusefs/mapping/store_path.h"
#include "fusefs/settle/node_places.h"

namespace xlfs {

SiteMoves::SiteMoves(DirectoryMover* mover, Tree& tree, Overlay& overlay, Journal& journal)
    : mover_(mover), tree_(tree), overlay_(overlay), journal_(journal) {
  if (const auto open = mover_ != nullptr ? mover_->open_move() : std::nullopt)
    tree_.set_incoming({concat(open->bucket, '/', open->to)});
}

SiteMoves::Obstacles SiteMoves::obstacles_to(Node& directory) const {
  Obstacles obstacles;
  const auto claimants_below = [this](const std::string& prefix) {
    std::set<NodePtr> found;
    for (auto it = tree_.claims().lower_bound(prefix);
         it != tree_.claims().end() && it->first.starts_with(prefix); ++it) {
      if (it->second->unsettled) found.insert(it->second->shared_from_this());
    }
    return found;
  };
  const std::string target = tree_.path_of(directory);
  for (const NodePtr& node : claimants_below(target)) obstacles.in_the_way.push_back(node);
  Node* const file = tree_.claimant(std::string_view(target).substr(0, target.size() - 1));
  if (file != nullptr && file->unsettled) obstacles.in_the_way.push_back(file->shared_from_this());
  for (NodePtr above = directory.links[0].parent; !above->links.empty();
       above = above->links[0].parent) {
    if (above->unsettled && (above->stored.empty() || above->unsettled->has_new_access))
      obstacles.in_the_way.push_back(above);
  }
  for (const NodePtr& node : claimants_below(directory.stored[0].path)) {
    if (node.get() != &directory && !lies_below(*node, directory))
      obstacles.leaving.push_back(node);
  }
  return obstacles;
}

Result<DirectoryMover::Verdict> SiteMoves::move(TreeLock& lock, const Node& directory) {
  const std::string& from = directory.stored[0].path;
  const DirectoryMove move{std::string(bucket_of(from)), std::string(key_of(from)),
                           std::string(key_of(tree_.path_of(directory))), directory.links[0].name,
                           directory.inode};
  // The store must never be ahead of the journal.
  XLFS_TRY(journal_.flush(lock));
  XLFS_TRY(lock.unlocked([&] { return mover_->begin(move); }));
  return finish(lock);
}

// Doing this twice changes nothing, so a crash at any point is harmless.
Result<DirectoryMover::Verdict> SiteMoves::finish(TreeLock& lock) {
  const auto move = mover_ != nullptr ? mover_->open_move() : std::nullopt;
  if (!move) return DirectoryMover::Verdict();
  const std::string to = concat(move->bucket, '/', move->to);
  tree_.set_incoming({to});
  DirectoryMover::Verdict verdict = XLFS_TRY(lock.unlocked([&] { return mover_->decide(); }));
  if (verdict.outcome == DirectoryMover::Outcome::kMade) {
    for (const NodePtr& node : tree_.note_moved(concat(move->bucket, '/', move->from), to)) {
      journal_.update(*node);
      if (!node->unsettled) overlay_.keep(*node);
    }
  }
  tree_.set_incoming({});
  XLFS_TRY(journal_.flush(lock));
  XLFS_TRY(lock.unlocked([&] { return mover_->forget(); }));
  return verdict;
}

}  // namespace xlfs
