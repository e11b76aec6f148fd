// The part of Tree that brings nodes in from the store.

#include <algorithm>

#include "fusefs/mapping/acl.h"
#include "fusefs/mapping/inode_number.h"
#include "fusefs/mapping/name_escape.h"
#include "fusefs/mapping/store_path.h"
#include "fusefs/tree/tree.h"

namespace xlfs {
namespace {

// A read from memory is quicker than waking a thread, so the pool helps only with slower reads.
constexpr std::chrono::microseconds kSlowRead(80);

// The path from which a directory reads its stored entries. Null for a new or removed directory,
// and for a renamed one whose entries have all been loaded to be moved.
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
  if (NodePtr child = child_named(*directory, name)) {
    if (!may_be_outdated(*child)) return child;
    XLFS_TRY(entries_at(lock, directory, std::string(segment_of(*child, *directory, name))));
    if (NodePtr still = child_named(*directory, name)) return still;
  }
  if (source_of(*directory) == nullptr) return nullptr;
  std::vector<std::string> segments = segments_for(name);
  if (name.size() > kShadowSuffix.size() && name.ends_with(kShadowSuffix)) {
    for (auto& segment : segments_for(name.substr(0, name.size() - kShadowSuffix.size()))) {
      segments.push_back(std::move(segment));
    }
  }
  for (const std::string& segment : segments) {
    // Holding `entries` keeps the loaded nodes in memory until the child has been looked up.
    const Entries entries = XLFS_TRY(entries_at(lock, directory, segment));
    if (NodePtr child = child_named(*directory, name)) return child;
  }
  return nullptr;
}

Result<NodePtr> Tree::find_path(TreeLock& lock, std::string_view path) {
  const std::vector<std::string_view> segments = split(path, '/');
  NodePtr found = top_;
  for (size_t i = 0; found && i < segments.size() && !segments[i].empty(); ++i) {
    const Entries entries = XLFS_TRY(entries_at(lock, found, segments[i]));
    found = i + 1 < segments.size() ? entries.directory.node : entries.file.node;
  }
  return found;
}

Result<void> Tree::revalidate(TreeLock& lock, const Node& node) {
  if (!may_be_outdated(node) || node.links.empty()) return {};
  const Link link = node.links[0];
  XLFS_TRY(entries_at(lock, link.parent, link.segment));
  return {};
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
        for (auto& segment : XLFS_TRY(reader_.segments(*source, directory->at.get())))
          segments.push_back(segment);
      }
      std::ranges::sort(segments);
      segments.erase(std::unique(segments.begin(), segments.end()), segments.end());
      return {};
    }));
    // If the source has changed, the entries were being moved during the listing, so list again.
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
  if (read.lacks_links && claimant(read.path) == nullptr) return false;
  const bool is_linked = read.entries.file && read.entries.file->has_link_record;
  if (read.entries.file && read.foreign_changes < last_link_change_) return false;
  return read.changes == changes_of(read.path) &&
         (!is_linked || read.foreign_changes == foreign_changes_);
}

bool Tree::may_have_links(TreeLock& lock, const Node& directory) {
  const std::string* const source = source_of(directory);
  if (!traits_.has_hard_links || source == nullptr || source->empty()) return false;
  const std::string bucket(bucket_of(*source));
  if (directory.at || !traits_.reports_changes || found_with_links_.contains(bucket)) return true;
  const std::string records = concat(bucket, '/', keys::kLinkRecordPrefix);
  const uint64_t changes = changes_of(records);
  const auto known = found_without_links_.find(bucket);
  if (known != found_without_links_.end() && known->second == changes) return false;
  if (lock.unlocked([&] { return reader_.has_link_records(bucket); })) {
    found_with_links_.insert(bucket);
    return true;
  }
  found_without_links_[bucket] = changes;
  return changes != changes_of(records);
}

Tree::RecentRead Tree::begin_read(const TreeLock& lock, std::string path, bool trusts_claims) {
  const uint64_t changes = changes_of(path);
  const bool lacks_links = trusts_claims && traits_.reports_changes && claimant(path) != nullptr;
  return {std::move(path), changes, foreign_changes_, scope_of(lock), lacks_links};
}

const Tree::RecentRead* Tree::recall(const TreeLock& lock, std::string_view path) {
  const size_t hash = std::hash<std::string_view>()(path);
  for (size_t i = 0; i < recent_hashes_.size(); ++i) {
    if (recent_hashes_[i] != hash) continue;
    const RecentRead& read = recent_reads_[i];
    if (read.path == path && is_current(read) && read.scope == scope_of(lock)) {
      return &read;
    }
  }
  return nullptr;
}

void Tree::remember(RecentRead read) {
  const size_t slot = next_read_++ % recent_reads_.size();
  recent_hashes_[slot] = std::hash<std::string_view>()(read.path);
  recent_reads_[slot] = std::move(read);
}

Result<StoredEntries> Tree::read_stored(TreeLock& lock, const Node& directory,
                                        std::string_view segment, bool trusts_claims) {
  for (;;) {
    const bool finds_links = may_have_links(lock, directory);
    if (source_of(directory) == nullptr) return StoredEntries();
    const std::string source = *source_of(directory);
    const std::shared_ptr<const HistoryView> at = directory.at;
    RecentRead read = begin_read(lock, concat(source, segment), trusts_claims && !at);
    const RecentRead* const recent = at ? nullptr : recall(lock, read.path);
    if (recent != nullptr && (trusts_claims || !recent->lacks_links)) return recent->entries;

    auto entries = read_unlocked(lock, [&] {
      return reader_.read(source, segment, at.get(), finds_links && !read.lacks_links);
    });
    if (entries) read.entries = *entries;
    if (!is_current(read) || !reads_from(directory, source)) continue;
    if (entries && !at) remember(std::move(read));
    return entries;
  }
}

Result<void> Tree::read_ahead(TreeLock& lock, const Node& directory,
                              std::span<const std::string> segments) {
  const bool finds_links = may_have_links(lock, directory);
  if (source_of(directory) == nullptr || directory.at) return {};
  const std::string source = *source_of(directory);
  std::vector<RecentRead> reads;
  for (const std::string& segment : segments.first(std::min(segments.size(), kMaxReadAhead))) {
    if (!needs_read(entries_in_memory(directory, segment))) continue;
    std::string path = concat(source, segment);
    if (recall(lock, path) == nullptr) reads.push_back(begin_read(lock, std::move(path), true));
  }
  if (reads.size() < 2) return {};

  std::vector<std::optional<Result<StoredEntries>>> results(reads.size());
  const auto read = [&](size_t i) {
    const std::string_view segment = std::string_view(reads[i].path).substr(source.size());
    const auto& result = results[i].emplace(
        reader_.read(source, segment, nullptr, finds_links && !reads[i].lacks_links));
    return result || !is_outage(result.error());
  };
  read_unlocked(lock, [&] {
    int done = 0;
    for (const SteadyTime start = steady_now(); steady_now() - start <= kSlowRead * (done + 1);) {
      if (!read(done) || std::cmp_equal(++done, reads.size())) return;
    }
    SlowCallWatch::announce();
    read_pool_.run_all(reads.size() - done, [&](size_t i) { return read(done + i); });
  });
  for (size_t i = 0; i < reads.size(); ++i) {
    if (!results[i]) continue;
    if (!*results[i] && is_outage(results[i]->error())) return results[i]->error();
    if (!*results[i]) continue;
    reads[i].entries = results[i]->take();
    remember(std::move(reads[i]));
  }
  return {};
}

bool Tree::needs_read(const Entries& in_memory) const {
  const auto& [directory, file] = in_memory;
  const auto is_doubted = [this](const Entry& entry) {
    return entry.node && may_be_outdated(*entry.node);
  };
  if (is_doubted(directory) || is_doubted(file)) return true;
  return !file.node || (!directory.node && file.name.ends_with(kShadowSuffix));
}

Result<Tree::Entries> Tree::entries_at(TreeLock& lock, const NodePtr& directory,
                                       std::string_view segment) {
  Entries entries = entries_in_memory(*directory, segment);
  if (source_of(*directory) == nullptr || !needs_read(entries)) return entries;

  StoredEntries stored = XLFS_TRY(read_stored(lock, *directory, segment, true));
  if (!traits_.reports_changes) reconcile_(*directory, segment, stored);
  entries = entries_in_memory(*directory, segment);
  const auto take = [&](Entry& entry, StoredEntry& found) {
    if (entry.node || child_named(*directory, found.name)) return;
    if (!directory->at && is_hidden(found.place.path)) return;
    entry.name = found.name;
    entry.node = adopt(directory, segment, std::move(found));
  };
  if (stored.directory) take(entries.directory, *stored.directory);
  if (stored.file) {
    if (entries.directory.node && entries.directory.name == stored.file->name) {
      stored.file->name += kShadowSuffix;
    }
    take(entries.file, *stored.file);
  }
  return entries;
}

Result<std::vector<NodePtr>> Tree::load_all(TreeLock& lock, const NodePtr& directory) {
  std::vector<NodePtr> loaded;
  const std::vector<std::string> all = XLFS_TRY(segments(lock, directory));
  for (size_t i = 0; i < all.size(); ++i) {
    if (i % kMaxReadAhead == 0) XLFS_TRY(read_ahead(lock, *directory, std::span(all).subspan(i)));
    Entries entries = XLFS_TRY(entries_at(lock, directory, all[i]));
    if (entries.directory.node) loaded.push_back(std::move(entries.directory.node));
    if (entries.file.node) loaded.push_back(std::move(entries.file.node));
  }
  return loaded;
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
    const std::string_view own_acl = value_of(entry.attributes.xattrs, kAccessAcl);
    if (is_valid_acl(own_acl)) set_access_acl(attributes, own_acl);
  }
  return attributes;
}

NodePtr Tree::load(StoredEntry entry, const Node& directory) {
  const std::string& path = entry.place.path;
  const InodeNumber present_inode = entry.inode;
  // A past file needs a number of its own, or cp would refuse to copy it over the present one. Each
  // of its hard links gets a separate node, but they share the number.
  if (directory.at) {
    std::string_view first = path;
    for (const StoredName& name : entry.siblings)
      first = std::min<std::string_view>(first, name.path);
    entry.inode = inode_of(concat(directory.at->name(), '@', first), nullptr);
  }
  NodePtr node = make(entry.inode, shown_attributes(entry, directory));
  node->at = directory.at;
  node->present_inode = present_inode;
  node->size_bytes = entry.size_bytes;
  node->data_bytes = entry.data_bytes;
  node->foreign_metadata_bytes = entry.foreign_metadata_bytes;
  node->has_link_record = entry.has_link_record && !node->at;
  if (index_ != nullptr && !entry.records_inode && !node->at) index_->note(node->inode, path);
  node->stored.push_back(std::move(entry.place));
  for (StoredName& name : entry.siblings) {
    if (node->at || claimant(name.path) == nullptr) node->stored.push_back(std::move(name));
  }
  make_claims(*node);
  return node;
}

// In a shared store, another host may have given a name to a file that is already in memory.
NodePtr Tree::node_with_other_name(const StoredEntry& entry) const {
  if (traits_.reports_changes || entry.siblings.empty()) return nullptr;
  for (const NodePtr& node : nodes_of(entry.inode)) {
    const auto is_its_name = [&](const StoredName& sibling) {
      const StoredName* const name = node->stored_at(sibling.path);
      return name != nullptr && name->may_be(sibling);
    };
    const bool is_moving = node->unsettled && node->unsettled->in_batch;
    if (!node->at && node->is_live() && !is_moving &&
        std::ranges::any_of(entry.siblings, is_its_name))
      return node;
  }
  return nullptr;
}

NodePtr Tree::adopt(const NodePtr& directory, std::string_view segment, StoredEntry entry) {
  std::string name = std::move(entry.name);
  NodePtr node;
  if (Node* const sibling = directory->at ? nullptr : claimant(entry.place.path)) {
    node = sibling->shared_from_this();
    node->stored_at(entry.place.path)->unloaded = false;
  } else if (NodePtr linked = directory->at ? nullptr : node_with_other_name(entry)) {
    node = std::move(linked);
    node->stored.push_back(std::move(entry.place));
    node->has_link_record = true;
    make_claims(*node);
  } else {
    node = load(std::move(entry), *directory);
  }
  link(node, {directory, std::move(name), std::string(segment)});
  return node;
}

}  // namespace xlfs
