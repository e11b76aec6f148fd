#include "fusefs/settle/settle_plan.h"

#include <algorithm>

#include "fusefs/journal/file_parts.h"

namespace xlfs {

SettlePlan::SettlePlan(const Tree& tree, const std::vector<NodePtr>& wanted, Limits limits)
    : tree_(tree), limits_(limits) {
  for (const NodePtr& node : wanted) {
    if (is_full()) break;
    if (node->is_directory() && !node->is_live()) {
      removed_directories_.push_back(node.get());
    } else {
      add(*node);
    }
  }
  add_removed_directories();
}

bool SettlePlan::is_full() const {
  return groups_ >= limits_.groups || nodes_.size() >= limits_.nodes ||
         small_file_bytes_ >= limits_.small_file_bytes;
}

void SettlePlan::add(Node& node) {
  std::unordered_set<const Node*> chain;
  for (Node* next = &node; !blocked_.contains(next);) {
    Node* const blocker = add_group(*next);
    if (blocker == nullptr) return;
    blocked_.insert(next);
    chain.insert(next);
    if (chain.contains(blocker)) deadlocked_ = blocker->shared_from_this();
    next = blocker;
  }
}

Node* SettlePlan::add_group(Node& node) {
  std::vector<Node*> group;
  std::unordered_set<const Node*> seen;
  for (std::vector<Node*> pending{&node}; !pending.empty();) {
    Node& next = *pending.back();
    pending.pop_back();
    if (taken_.contains(&next) || !seen.insert(&next).second) continue;
    if (!add_dependencies(next, pending)) return std::exchange(blocker_, nullptr);
    group.push_back(&next);
  }
  if (!group.empty()) ++groups_;
  // Dependencies go first, so that peers see a directory before its files.
  for (auto it = group.rbegin(); it != group.rend(); ++it) {
    taken_.insert(*it);
    nodes_.push_back((*it)->shared_from_this());
    if ((*it)->is_live()) small_file_bytes_ += std::min((*it)->size_bytes, kSmallFileBytes);
  }
  return nullptr;
}

bool SettlePlan::add_dependencies(Node& node, std::vector<Node*>& pending) {
  if (node.unsettled->failed && *node.unsettled->failed >= limits_.failed_since) return false;
  if (node.is_directory() && node.is_live() && !is_in_place(node)) return false;
  for (const Link& link : node.links) {
    if (!is_in_place(*link.parent)) return false;
    if (link.parent->stored.empty()) pending.push_back(link.parent.get());
    for (Node* above = link.parent.get(); !above->links.empty();
         above = above->links[0].parent.get()) {
      if (above->unsettled && above->unsettled->has_new_access) pending.push_back(above);
    }
    const std::string path = tree_.path_of(node, link);
    if (!is_atomic_ && !node.is_directory() && must_expand_below(path + '/')) return false;
    if (!is_atomic_ && node.is_directory() && node.stored.empty()) {
      blocker_ = file_leaving(std::string_view(path).substr(0, path.size() - 1));
      if (blocker_ != nullptr) return false;
    }
    Node* const occupant = tree_.claimant(path);
    if (occupant == nullptr || occupant == &node || !occupant->unsettled) continue;
    if (occupant->is_directory() && must_expand(*occupant)) return false;
    if (!is_atomic_ && occupant->is_live()) {
      blocker_ = occupant;
      return false;
    }
    pending.push_back(occupant);
  }
  return true;
}

// A removed directory goes last, because its claim hides what is still stored below it.
void SettlePlan::add_removed_directories() {
  const auto by_path = [](const Node* a, const Node* b) {
    return a->stored[0].path < b->stored[0].path;
  };
  std::set<Node*, decltype(by_path)> waiting(removed_directories_.begin(),
                                             removed_directories_.end(), by_path);
  while (!waiting.empty() && !is_full()) {
    Node& directory = **std::prev(waiting.end());
    const std::string& path = directory.stored[0].path;
    bool is_clear = true;
    bool has_deeper = false;
    for (auto it = tree_.claims().upper_bound(path);
         it != tree_.claims().end() && it->first.starts_with(path); ++it) {
      Node& below = *it->second;
      // A file that moves in a shared store leaves its old key to a later batch.
      if (!is_atomic_ && below.unsettled && below.is_live()) is_clear = false;
      if (!below.unsettled || taken_.contains(&below)) continue;
      if (!below.is_directory() || below.is_live()) {
        if (!is_full()) add(below);
      } else if (!contains(removed_directories_, &below)) {
        removed_directories_.push_back(&below);
        has_deeper = waiting.insert(&below).second || has_deeper;
      }
      is_clear = is_clear && taken_.contains(&below);
      if (is_full() && !is_clear) break;
    }
    if (has_deeper) continue;
    waiting.erase(&directory);
    if (is_clear && take_mover(directory)) add(directory);
  }
}

bool SettlePlan::take_mover(const Node& left_behind) {
  const std::optional<NodeId>& id = left_behind.unsettled->left_by;
  const NodePtr mover = id ? tree_.node(*id) : nullptr;
  if (!mover || !mover->is_live() || !mover->unsettled ||
      mover->unsettled->moved_from != left_behind.stored[0].path) {
    return true;
  }
  if (!is_full()) add(*mover);
  return taken_.contains(mover.get());
}

// Whether a directory and all above it are each either stored at their present path or not stored.
bool SettlePlan::is_in_place(Node& directory) {
  if (directory.id == kTopNode) return true;
  if (const auto known = in_place_.find(&directory); known != in_place_.end()) return known->second;
  const bool in_place = is_in_place(*directory.links[0].parent) && !must_expand(directory);
  return in_place_[&directory] = in_place;
}

// MinIO lists nothing below a key that is also an object's. So a file may take the old name of a
// directory only once all the entries of that directory have been loaded.
bool SettlePlan::must_expand_below(const std::string& prefix) {
  bool must = false;
  for (auto it = tree_.claims().lower_bound(prefix);
       it != tree_.claims().end() && it->first.starts_with(prefix); ++it) {
    Node& below = *it->second;
    if (below.is_directory() && below.unsettled && must_expand(below)) must = true;
  }
  return must;
}

// For the same reason, a directory takes the old name of a file only once that is gone.
Node* SettlePlan::file_leaving(std::string_view path) const {
  Node* const file = tree_.claimant(path);
  if (file == nullptr || !file->unsettled) return nullptr;
  return file->is_live() && tree_.path_of(*file, file->links[0]) == path ? nullptr : file;
}

bool SettlePlan::must_expand(Node& directory) {
  if (!directory.is_live() || directory.stored.empty() ||
      directory.stored[0].path == tree_.path_of(directory)) {
    return false;
  }
  // A settled directory is out of place only because one above it is.
  if (!directory.unsettled) return !is_in_place(*directory.links[0].parent);
  const auto& failed = directory.unsettled->failed;
  if (!failed || *failed < limits_.failed_since) to_expand_.push_back(directory.shared_from_this());
  return true;
}

}  // namespace xlfs
