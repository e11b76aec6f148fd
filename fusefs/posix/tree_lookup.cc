// The part of Tree that brings nodes in from the store.

#include <algorithm>

#include "fusefs/posix/acl.h"
#include "fusefs/posix/inode_number.h"
#include "fusefs/posix/name_escape.h"
#include "fusefs/posix/store_path.h"
#include "fusefs/posix/tree.h"

namespace xlfs {
namespace {

// A new directory, and one whose entries have all been loaded to be moved, has nothing stored.
const std::string* source_of(const Node& directory) {
  return directory.is_live() && !directory.stored.empty() ? &directory.stored[0].path : nullptr;
}

bool reads_from(const Node& directory, std::string_view source) {
  return source_of(directory) != nullptr && *source_of(directory) == source;
}

NodePtr child_named(const Node& directory, std::string_view name) {
  const auto found = directory.directory->children.find(name);
  return found == directory.directory->children.end() ? nullptr : found->second->shared_from_this();
}

const std::string& segment_of(const Node& node, const Node& parent, std::string_view name) {
  for (const Link& link : node.links) {
    if (link.parent.get() == &parent && link.name == name) return link.segment;
  }
  broken_invariant("a directory entry has no link");
}

}  // namespace

Result<NodePtr> Tree::find(TreeLock& lock, const NodePtr& directory, std::string_view name) {
  if (NodePtr child = child_named(*directory, name)) return child;
  if (source_of(*directory) == nullptr) return nullptr;
  std::vector<std::string> segments = segments_for(name);
  if (name.size() > kShadowSuffix.size() && name.ends_with(kShadowSuffix)) {
    for (auto& segment : segments_for(name.substr(0, name.size() - kShadowSuffix.size()))) {
      segments.push_back(std::move(segment));
    }
  }
  for (const std::string& segment : segments) {
    const Entries entries = XLFS_TRY(entries_at(lock, directory, segment));
    if (NodePtr child = child_named(*directory, name)) return child;
  }
  return nullptr;
}

Result<std::vector<std::string>> Tree::segments(TreeLock& lock, const NodePtr& directory) {
  std::vector<std::string> segments;
  for (bool done = false; !done;) {
    segments.clear();
    for (const auto& [name, child] : directory->directory->children) {
      segments.push_back(segment_of(*child, *directory, name));
    }
    const std::optional<std::string> source =
        source_of(*directory) ? std::optional(*source_of(*directory)) : std::nullopt;
    XLFS_TRY(lock.unlocked([&]() -> Result<void> {
      if (source) {
        for (auto& segment : XLFS_TRY(reader_.segments(*source))) segments.push_back(segment);
      }
      std::sort(segments.begin(), segments.end());
      segments.erase(std::unique(segments.begin(), segments.end()), segments.end());
      return {};
    }));
    // Otherwise its entries were being moved away while they were listed.
    done = !source || reads_from(*directory, *source);
  }
  return segments;
}

Tree::Entries Tree::entries_in_memory(const Node& directory, std::string_view segment) const {
  Entries entries;
  const auto consider = [&](const std::string& name, Node* child) {
    if (child == nullptr || segment_of(*child, directory, name) != segment) return;
    (child->is_directory() ? entries.directory : entries.file) = {name, child->shared_from_this()};
  };
  if (is_hashed(segment)) {
    for (const auto& [name, child] : directory.directory->children) {
      if (name.size() >= segment.size() - kShadowSuffix.size()) consider(name, child);
    }
  } else {
    std::string name = name_for(segment);
    consider(name, child_named(directory, name).get());
    name += kShadowSuffix;
    consider(name, child_named(directory, name).get());
  }
  return entries;
}

bool Tree::is_current(const RecentRead& read) {
  const bool is_linked = read.entries.file && read.entries.file->has_link_record;
  return read.changes == changes_of(read.path) &&
         (!is_linked || read.foreign_changes == foreign_changes_);
}

Result<StoredEntries> Tree::read_stored(TreeLock& lock, const Node& directory,
                                        std::string_view segment) {
  while (source_of(directory) != nullptr) {
    const std::string source = *source_of(directory);
    const std::shared_ptr<const Past> at = directory.at;
    RecentRead read{.path = concat(source, segment), .foreign_changes = foreign_changes_};
    read.changes = changes_of(read.path);
    for (const RecentRead& recent : recent_reads_) {
      if (!at && recent.path == read.path && is_current(recent)) return recent.entries;
    }

    auto entries = lock.unlocked([&] { return reader_.read(source, segment, at.get()); });
    if (entries) read.entries = *entries;
    if (!is_current(read) || !reads_from(directory, source)) continue;
    if (entries && !at) recent_reads_[next_read_++ % recent_reads_.size()] = std::move(read);
    return entries;
  }
  return StoredEntries();
}

Result<Tree::Entries> Tree::entries_at(TreeLock& lock, const NodePtr& directory,
                                       std::string_view segment) {
  Entries entries = entries_in_memory(*directory, segment);
  if (source_of(*directory) == nullptr) return entries;
  const bool file_is_shadowed = entries.file.name.ends_with(kShadowSuffix);
  if (entries.file.node && (entries.directory.node || !file_is_shadowed)) return entries;

  StoredEntries stored = XLFS_TRY(read_stored(lock, *directory, segment));
  entries = entries_in_memory(*directory, segment);
  const auto load = [&](Entry& entry, StoredEntry& found) {
    if (entry.node || child_named(*directory, found.name)) return;
    if (!directory->at && is_hidden(found.place.path)) return;
    entry.name = found.name;
    entry.node = adopt(directory, segment, std::move(found));
  };
  if (stored.directory) load(entries.directory, *stored.directory);
  if (stored.file) {
    if (entries.directory.node && entries.directory.name == stored.file->name) {
      stored.file->name += kShadowSuffix;
    }
    load(entries.file, *stored.file);
  }
  return entries;
}

bool Tree::is_hidden(const std::string& path) const {
  Node* const node = claimant(path);
  return node != nullptr ? !node->stored_at(path)->unloaded : incoming_.contains(path);
}

Attributes Tree::shown_attributes(const StoredEntry& entry, const Node& directory) const {
  Attributes attributes = entry.attributes;
  if (!entry.records_attributes) {
    attributes.mode |= S_ISDIR(attributes.mode) ? 0777 : 0666;
    inherit(attributes, directory.attributes, defaults_.umask);
  }
  return attributes;
}

NodePtr Tree::adopt(const NodePtr& directory, std::string_view segment, StoredEntry entry) {
  const std::string& path = entry.place.path;
  NodePtr node;
  if (Node* const sibling = directory->at ? nullptr : claimant(path)) {
    node = sibling->shared_from_this();
    node->stored_at(path)->unloaded = false;
  } else {
    // A past file needs a number of its own, or cp would refuse to copy it over the present one.
    // Its names have a node each, with one number.
    if (directory->at) {
      std::string_view first = path;
      for (const StoredName& name : entry.siblings)
        first = std::min<std::string_view>(first, name.path);
      entry.inode = inode_of(concat(directory->at->name(), '@', first), nullptr);
    }
    node = make(entry.inode, shown_attributes(entry, *directory));
    node->at = directory->at;
    node->size_bytes = entry.size_bytes;
    node->data_bytes = entry.data_bytes;
    node->has_link_record = entry.has_link_record && !node->at;
    if (index_ != nullptr && !entry.records_inode && !node->at) index_->note(node->inode, path);
    node->stored.push_back(std::move(entry.place));
    for (StoredName& name : entry.siblings) {
      if (node->at || claimant(name.path) == nullptr) node->stored.push_back(std::move(name));
    }
    make_claims(*node);
  }
  link(node, {directory, std::move(entry.name), std::string(segment)});
  return node;
}

}  // namespace xlfs
