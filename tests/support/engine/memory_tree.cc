#include "tests/support/engine/memory_tree.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

namespace xlfs {
namespace {

using Node = MemoryTree::Node;

void perform(const Node::Write& write, std::string& bytes) {
  if (!write.bytes) return bytes.resize(write.offset);
  bytes.resize(std::max<uint64_t>(bytes.size(), write.offset + write.bytes->size()));
  bytes.replace(write.offset, write.bytes->size(), *write.bytes);
}

void perform(const MemoryTree::Edit& edit,
             std::map<std::string, MemoryTree::NodePtr, std::less<>>& entries) {
  if (edit.node) {
    entries[edit.name] = edit.node;
  } else {
    entries.erase(edit.name);
  }
}

// If the change touches any of `nodes`, or `always`, adds all that it touches to them.
template <typename Change>
bool spreads(const Change& change, std::set<const Node*>& nodes, bool always) {
  const auto touches = [&](const auto& edit) { return nodes.contains(edit.directory.get()); };
  if (!always && !nodes.contains(change.subject.get()) &&
      std::none_of(change.edits.begin(), change.edits.end(), touches)) {
    return false;
  }
  nodes.insert(change.subject.get());
  for (const auto& edit : change.edits) nodes.insert(edit.directory.get());
  return true;
}

}  // namespace

MemoryTree::MemoryTree() : root_(make_node(true)) {}

MemoryTree::MemoryTree(const MemoryTree& other)
    : last_inode_(other.last_inode_),
      used_bytes_(other.used_bytes_),
      used_inodes_(other.used_inodes_) {
  std::map<const Node*, NodePtr> copies;
  root_ = copy_of(other.root_, copies);
}

MemoryTree::NodePtr MemoryTree::copy_of(const NodePtr& node,
                                        std::map<const Node*, NodePtr>& copies) {
  NodePtr& copy = copies[node.get()];
  if (copy) return copy;
  copy = std::make_shared<Node>(
      Node{node->is_directory, node->inode, node->names, {}, {}, node->bytes, node->bytes});
  for (const auto& [name, child] : node->entries) copy->entries[name] = copy_of(child, copies);
  copy->durable_entries = copy->entries;
  return copy;
}

MemoryTree::NodePtr MemoryTree::make_node(bool is_directory) {
  return std::make_shared<Node>(Node{is_directory, ++last_inode_});
}

void MemoryTree::change(std::vector<Edit> edits, NodePtr subject) {
  for (const Edit& edit : edits) {
    if (edit.node && edit.node->names++ == 0) {
      ++used_inodes_;
      used_bytes_ += edit.node->bytes.size();
    }
    const auto old = edit.directory->entries.find(edit.name);
    if (old != edit.directory->entries.end() && --old->second->names == 0) {
      --used_inodes_;
      used_bytes_ -= old->second->bytes.size();
    }
    perform(edit, edit.directory->entries);
  }
  unflushed_changes_.push_back({std::move(edits), std::move(subject)});
}

void MemoryTree::write(const NodePtr& file, Node::Write write) {
  if (file->names != 0) used_bytes_ -= file->bytes.size();
  perform(write, file->bytes);
  if (file->names != 0) used_bytes_ += file->bytes.size();
  file->unflushed.push_back(std::move(write));
  unflushed_files_[file->inode] = file;
}

void MemoryTree::flush(const NodePtr& node) {
  if (!node->is_directory) {
    for (const Node::Write& write : std::exchange(node->unflushed, {}))
      perform(write, node->durable_bytes);
    unflushed_files_.erase(node->inode);
    return;
  }
  std::set<const Node*> needed{node.get()};
  std::vector<bool> forced(unflushed_changes_.size());
  for (size_t i = forced.size(); i-- > 0;)
    forced[i] = spreads(unflushed_changes_[i], needed, false);
  std::vector<Change> rest;
  for (size_t i = 0; i < forced.size(); ++i) {
    if (!forced[i]) {
      rest.push_back(std::move(unflushed_changes_[i]));
      continue;
    }
    for (const Edit& edit : unflushed_changes_[i].edits)
      perform(edit, edit.directory->durable_entries);
  }
  unflushed_changes_.swap(rest);
}

void MemoryTree::flush_all() {
  for (const Change& change : std::exchange(unflushed_changes_, {})) {
    for (const Edit& edit : change.edits) perform(edit, edit.directory->durable_entries);
  }
  for (const auto& [inode, file] : std::exchange(unflushed_files_, {})) flush(file);
}

void MemoryTree::cut_power(std::mt19937_64& random) {
  // From losing all to losing nothing, since each extreme finds faults that the middle does not.
  const auto choose_odds = [&] { return std::array<uint64_t, 5>{100, 50, 15, 3, 0}[random() % 5]; };
  const uint64_t lost_changes = choose_odds();
  std::set<const Node*> frozen;
  for (const Change& change : std::exchange(unflushed_changes_, {})) {
    if (spreads(change, frozen, random() % 100 < lost_changes)) continue;
    for (const Edit& edit : change.edits) perform(edit, edit.directory->durable_entries);
  }

  const uint64_t lost_writes = choose_odds();
  for (const auto& [inode, file] : std::exchange(unflushed_files_, {})) {
    for (Node::Write& write : std::exchange(file->unflushed, {})) {
      if (random() % 100 < lost_writes) {
        if (!write.bytes || write.bytes->empty() || random() % 2 == 0) continue;
        const uint64_t end = write.offset + write.bytes->size();
        write.bytes->resize(random() % write.bytes->size());
        if (random() % 2 == 0) perform({end, ""}, file->durable_bytes);
      }
      perform(write, file->durable_bytes);
    }
    file->bytes = file->durable_bytes;
  }
  used_bytes_ = 0;
  used_inodes_ = 0;
  restart_from_durable(root_);
}

void MemoryTree::restart_from_durable(const NodePtr& directory) {
  std::set<const Node*> seen;
  for (std::vector<NodePtr> unvisited{directory}; !unvisited.empty();) {
    const NodePtr next = std::move(unvisited.back());
    unvisited.pop_back();
    next->entries = next->durable_entries;
    for (const auto& [name, child] : next->entries) {
      if (seen.insert(child.get()).second) {
        child->names = 0;
        ++used_inodes_;
        used_bytes_ += child->bytes.size();
        if (child->is_directory) unvisited.push_back(child);
      }
      ++child->names;
    }
  }
}

}  // namespace xlfs
