#include "fusefs/settle/parked_changes.h"

#include <algorithm>

#include "fusefs/settle/node_places.h"

namespace xlfs {

std::vector<NodePtr> ParkedChanges::nodes_at(std::string_view path) const {
  const Gap scope{std::string(path)};
  return overlay_.nodes([&](const Node& node) {
    if (!node.is_parked()) return false;
    return std::ranges::any_of(paths_touched_by(tree_, node),
                               [&](const auto& one) { return scope.covers(one); });
  });
}

std::vector<ParkedFile> ParkedChanges::list(std::string_view path) const {
  std::vector<ParkedFile> files;
  for (const NodePtr& node : nodes_at(path)) {
    const std::vector<std::string> paths = tree_.paths_of(*node);
    const Unsettled& changes = *node->unsettled;
    if (paths.empty() && node->stored.empty()) continue;
    files.push_back({paths.empty() ? node->stored[0].path : paths[0],
                     changes.failed ? changes.cause : "it waits for another parked change",
                     changes.first_at});
  }
  return files;
}

Result<void> ParkedChanges::retry(TreeLock& lock, std::string_view path) {
  return settler_.settle(lock, [&] { return nodes_at(path); }, {});
}

void ParkedChanges::drop(const NodePtr& node, std::vector<std::string>& uncovered) {
  while (node->directory && !node->directory->children.empty()) {
    drop(node->directory->children.begin()->second->shared_from_this(), uncovered);
  }
  for (const StoredName& name : node->stored) uncovered.push_back(name.path);
  foreign_.displace(node);
  // A handle that is still open must not bring the changes back.
  if (node->file) node->file->displacement.reset();
  overlay_.changed(node, Overlay::Change::kNames, clock_.now());
}

Result<void> ParkedChanges::discard(TreeLock& lock, std::string_view path) {
  const auto in_batch = [](const Node& node) { return node.unsettled->in_batch; };
  while (overlay_.any(in_batch))
    XLFS_TRY(settler_.wait_for_batch(lock, *overlay_.nodes(in_batch)[0]));
  std::vector<std::string> uncovered;
  for (const NodePtr& node : nodes_at(path)) {
    // A parked node that has not failed only waits for another, and is stored once that is dropped.
    if (node->unsettled && node->unsettled->failed) drop(node, uncovered);
  }
  XLFS_TRY(journal_.flush(lock));
  XLFS_TRY(settler_.settle(lock, [&] { return nodes_at(""); }, {.skips_parked = true}));
  for (const std::string& stored : uncovered) foreign_.show_again(lock, stored);
  return {};
}

}  // namespace xlfs
