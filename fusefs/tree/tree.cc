#include "fusefs/tree/tree.h"

#include <algorithm>

#include "fusefs/mapping/name_escape.h"
#include "fusefs/mapping/store_path.h"

namespace xlfs {
namespace {

// No inode number has this bit.
constexpr uint64_t kAliasBit = uint64_t{1} << 63;
bool is_alias(const Node& node) {
  return static_cast<uint64_t>(node.id) != static_cast<uint64_t>(node.inode);
}

void leave_parent(const Node& node, const Link& link) {
  auto& children = link.parent->directory->children;
  const auto entry = children.find(link.name);
  if (entry != children.end() && entry->second == &node) children.erase(entry);
}

}  // namespace

Tree::Tree(const Backing& backing, DefaultOwner defaults, InodeIndex* index)
    : traits_(backing.traits()),
      defaults_(defaults),
      reader_(backing, defaults),
      read_pool_(traits_.read_helpers),
      index_(index) {
  top_ = make(InodeNumber{1}, read_attributes(nullptr, true, defaults), kTopNode);
  top_->stored.emplace_back();
}

Tree::~Tree() {
  top_.reset();
  invariant(nodes_.empty(), "a node outlives its tree");
}

NodePtr Tree::node(NodeId id) const {
  const auto found = nodes_.find(id);
  return found == nodes_.end() ? nullptr : found->second->shared_from_this();
}

std::vector<NodePtr> Tree::nodes_of(InodeNumber inode) const {
  std::vector<NodePtr> nodes;
  const NodePtr first = node(NodeId{static_cast<uint64_t>(inode)});
  if (first && first->inode == inode) nodes.push_back(first);
  for (auto [it, end] = aliases_.equal_range(inode); it != end; ++it) {
    nodes.push_back(it->second->shared_from_this());
  }
  return nodes;
}

NodePtr Tree::make(InodeNumber inode, Attributes attributes, std::optional<NodeId> id) {
  NodePtr node(new Node, [this](Node* dead) { evict(dead); });
  node->id = id.value_or(NodeId{static_cast<uint64_t>(inode)});
  while (!nodes_.emplace(node->id, node.get()).second) node->id = NodeId{random_u64() | kAliasBit};
  node->inode = inode;
  if (is_alias(*node)) aliases_.emplace(inode, node.get());
  node->attributes = std::move(attributes);
  if (node->is_directory()) node->directory = std::make_unique<DirectoryState>();
  return node;
}

void Tree::evict(Node* node) {
  const std::unique_ptr<Node> owned(node);
  nodes_.erase(node->id);
  drop_alias(*node);
  drop_claims(*node);
  for (const Link& link : node->links) leave_parent(*node, link);
}

void Tree::drop_alias(const Node& node) {
  if (!is_alias(node)) return;
  auto [it, end] = aliases_.equal_range(node.inode);
  while (it != end && it->second != &node) ++it;
  if (it != end) aliases_.erase(it);
}

void Tree::renumber(Node& node, InodeNumber inode) {
  drop_alias(node);
  node.inode = inode;
  if (is_alias(node)) aliases_.emplace(inode, &node);
}

void Tree::link(const NodePtr& node, Link link) {
  const bool added = link.parent->directory->children.emplace(link.name, node.get()).second;
  invariant(added, "a directory has two entries of one name");
  node->links.push_back(std::move(link));
}

Link Tree::unlink(Node& node, const Node& parent, std::string_view name) {
  const auto found = std::ranges::find_if(node.links, [&](const Link& link) {
    return link.parent.get() == &parent && link.name == name;
  });
  invariant(found != node.links.end(), "a directory entry has no link");
  leave_parent(node, *found);
  Link link = std::move(*found);
  node.links.erase(found);
  return link;
}

void Tree::attach(const NodePtr& node, const NodePtr& parent, std::string_view name) {
  link(node, {parent, std::string(name), segment_for(name, node->is_directory())});
  auto& subdirectories = parent->directory->subdirectories;
  if (node->is_directory() && subdirectories) ++*subdirectories;
}

void Tree::detach(Node& node, Node& parent, std::string_view name) {
  unlink(node, parent, name);
  auto& subdirectories = parent.directory->subdirectories;
  if (node.is_directory() && subdirectories) --*subdirectories;
}

std::string Tree::path_of(const Node& directory) const {
  std::vector<const std::string*> segments;
  for (const Node* node = &directory; !node->links.empty(); node = node->links[0].parent.get()) {
    segments.push_back(&node->links[0].segment);
  }
  std::string path;
  for (auto it = segments.rbegin(); it != segments.rend(); ++it) (path += **it) += '/';
  return path;
}

std::string Tree::path_of(const Node& node, const Link& link) const {
  return child_path(path_of(*link.parent), link.segment, node.is_directory());
}

std::string Tree::any_path_of(const Node& node) const {
  if (!node.links.empty()) return path_of(node, node.links[0]);
  if (node.is_live() && !node.stored.empty()) return node.stored[0].path;
  if (!node.file || !node.file->displacement) return {};
  return concat(node.file->displacement->bucket, '/', node.file->displacement->link.segment);
}

std::vector<std::string> Tree::paths_of(const Node& node) const {
  std::vector<std::string> paths;
  for (const Link& link : node.links) paths.push_back(path_of(node, link));
  for (const StoredName& name : node.stored) {
    if (name.unloaded) paths.push_back(name.path);
  }
  std::ranges::sort(paths);
  return paths;
}

Node* Tree::claimant(std::string_view path) const {
  const auto found = claims_.find(path);
  return found == claims_.end() ? nullptr : found->second;
}

void Tree::drop_claims(Node& node) {
  for (const StoredName& name : node.stored) {
    const auto found = claims_.find(name.path);
    if (found != claims_.end() && found->second == &node) claims_.erase(found);
  }
}

void Tree::make_claims(Node& node) {
  if (!node.unsettled && !node.has_link_record) return;
  for (const StoredName& name : node.stored) claims_.emplace(name.path, &node);
}

std::vector<NodePtr> Tree::note_moved(std::string_view from, std::string_view to) {
  std::vector<NodePtr> moved;
  for (const auto& [id, node] : nodes_) {
    const auto was_there = [from](const StoredName& name) { return name.path.starts_with(from); };
    if (!node->at && std::ranges::any_of(node->stored, was_there))
      moved.push_back(node->shared_from_this());
  }
  for (const NodePtr& node : moved) {
    drop_claims(*node);
    for (StoredName& name : node->stored) {
      if (name.path.starts_with(from)) name.path.replace(0, from.size(), to);
    }
    make_claims(*node);
  }
  note_store_change(from);
  note_store_change(to);
  return moved;
}

bool Tree::is_incoming(std::string_view path, bool is_prefix) const {
  for (size_t end = path.find('/'); end != std::string_view::npos; end = path.find('/', end + 1)) {
    const std::string_view directory = path.substr(0, end + 1);
    if (incoming_.contains(directory) && claimant(directory) == nullptr) return true;
  }
  const auto next = incoming_.lower_bound(path);
  return next != incoming_.end() && (is_prefix ? next->starts_with(path) : *next == path);
}

uint64_t& Tree::changes_of(std::string_view path) {
  if (path.ends_with('/')) path.remove_suffix(1);
  return changes_[std::hash<std::string_view>()(path) % changes_.size()];
}

uint64_t Tree::changes_below(const TreeLock& lock, const Node& directory) {
  const std::string& path = directory.stored[0].path;
  return (std::hash<std::string>()(path) + (changes_of(path) + scope_of(lock)) * 2) | 1;
}

void Tree::note_store_change(std::string_view path) {
  for (size_t end = path.size(); end != std::string_view::npos; end = path.rfind('/')) {
    path = path.substr(0, end);
    ++changes_of(path);
  }
}

}  // namespace xlfs
