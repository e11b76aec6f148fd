#include "fusefs/settle/foreign_changes.h"

#include <algorithm>

#include "engine/api/bucket_settings.h"
#include "engine/patch/difference.h"
#include "engine/patch/patch_codec.h"
#include "fusefs/mapping/inode_number.h"
#include "fusefs/mapping/name_escape.h"
#include "fusefs/mapping/store_path.h"

namespace xlfs {
namespace {

// A reader is displaced rather than hold up a peer's batch for a longer comparison.
constexpr uint64_t kMaxComparedBytes = 256 * kMiB;

bool has_unsettled(const Node& node) {
  if (node.unsettled) return true;
  return node.directory && std::ranges::any_of(node.directory->children, [](const auto& child) {
           return has_unsettled(*child.second);
         });
}

bool is_known_as(const StoredName& name, const StoredName& current) {
  return (name.stamp != Timestamp() || !name.etag.empty()) && name.may_be(current);
}

bool is_bucket_change(const Change& change) {
  return change.kind == Change::Kind::kBucketMade || change.kind == Change::Kind::kBucketRemoved ||
         change.key == keys::kBucketMarker ||
         (change.kind == Change::Kind::kBucketSettingChanged && change.key == settings::kRemoved);
}

std::string path_of(const Change& change) {
  return concat(change.bucket, '/', is_bucket_change(change) ? "" : change.key);
}

}  // namespace

ForeignChanges::ForeignChanges(StoreReader& store, Tree& tree, Overlay& overlay, Journal& journal,
                               const Clock& clock)
    : store_(store), tree_(tree), overlay_(overlay), journal_(journal), clock_(clock) {
  tree_.set_reconciler(std::bind_front(&ForeignChanges::reconcile_nodes, this));
}

void ForeignChanges::on_commit(const CommittedBatch& batch) {
  if (batch.writer == Writer::kInternal && batch.note == kFoldNote) {
    TreeLock lock(tree_.mutex());
    for (const Change& change : batch.changes) take_folded(lock, change);
  }
  if (batch.writer == Writer::kMount ||
      (batch.writer == Writer::kInternal && batch.note != kRestoredKeyNote))
    return;
  for (const Change& change : batch.changes) {
    if (change.kind == Change::Kind::kNothing ||
        (change.kind == Change::Kind::kBucketSettingChanged && !is_bucket_change(change)) ||
        change.bucket == keys::kSystemBucket) {
      continue;
    }
    TreeLock lock(tree_.mutex());
    if (batch.writer == Writer::kPeer && change.kind == Change::Kind::kVersionAdded)
      follow_growth(lock, change);
    refresh(lock, change);
  }
}

void ForeignChanges::repeat(const CommittedBatch& batch) {
  on_commit(batch);
  for (const Change& change : batch.changes) {
    TreeLock lock(tree_.mutex());
    // The mount's other changes are in its journal.
    if (batch.writer == Writer::kMount && is_bucket_change(change)) refresh(lock, change);
    if (batch.writer == Writer::kMount) continue;
    for (const NodePtr& node : tree_.nodes_of(change.inode)) forget_attributes(*node);
  }
}

NodePtr ForeignChanges::open_node_of(const Change& change) const {
  for (const NodePtr& node : tree_.nodes_of(change.inode)) {
    if (node->file && !node->at && S_ISREG(node->attributes.mode) &&
        node->stored_at(path_of(change)) != nullptr)
      return node;
  }
  return nullptr;
}

std::shared_ptr<const OpenVersion> ForeignChanges::open_current(
    TreeLock& lock, const Node& node, const std::function<bool(const OpenVersion&)>& accepts) {
  const StoredName name = node.stored[0];
  auto open = lock.unlocked([&]() -> std::shared_ptr<const OpenVersion> {
    auto found = store_.open(bucket_of(name.path), key_of(name.path));
    return found && !(*found)->version.delete_marker && accepts(**found) ? found.take() : nullptr;
  });
  const bool is_same = node.file && !node.stored.empty() && node.stored[0].path == name.path &&
                       node.stored[0].stamp == name.stamp;
  return is_same ? open : nullptr;
}

void ForeignChanges::take_folded(TreeLock& lock, const Change& change) {
  const NodePtr node = open_node_of(change);
  if (!node) return;
  const auto is_its_version = [name = node->stored[0]](const OpenVersion& open) {
    return open.version.id == name.version && open.version.stamp == name.stamp;
  };
  if (const auto folded = open_current(lock, *node, is_its_version)) {
    node->file->content.adopt(Content(folded->parts), kStoredTick);
    node->file->note_stored(folded);
  }
}

// The bytes that a reader has seen stay the same, so it can never get a mixture of two versions.
void ForeignChanges::follow_growth(TreeLock& lock, const Change& change) {
  const NodePtr node = open_node_of(change);
  const auto is_only_read = [&] {
    return !node->unsettled && !node->is_open_for_writing() && node->stored.size() == 1 &&
           !node->is_damaged();
  };
  if (!node || !is_only_read()) return;
  const OpenVersion old{.version = {.size_bytes = node->size_bytes},
                        .parts = parts_by_cell(slices_of(node->file->content.slice()), {})};
  const auto has_grown = [&old, inode = node->inode,
                          path = node->stored[0].path](const OpenVersion& fresh) {
    return inode_of(path, &fresh.version) == inode && begins_with(fresh, old, kMaxComparedBytes);
  };
  const auto fresh = open_current(lock, *node, has_grown);
  if (!fresh || !is_only_read()) return;
  FileState& file = *node->file;
  file.content = Content(fresh->parts);
  file.note_stored(fresh);
  file.stored_is_checkpoint = false;
  file.stored_is_encrypted = is_encrypted(fresh->version);
  node->size_bytes = file.stored_bytes = file.content.size();
  node->data_bytes = file.content.data_bytes();
  node->stored[0] = tree_.reader().place_of(node->stored[0].path, fresh->version);
  forget_attributes(*node);
}

void ForeignChanges::refresh(TreeLock& lock, const Change& change) {
  const std::string path = path_of(change);
  tree_.note_store_change(path);
  tree_.note_foreign_change(change.key.starts_with(keys::kLinkRecordPrefix));
  refresh_hard_links(lock, change, path);
  if (key_of(path).starts_with(keys::kRecordPrefix)) return;

  std::vector<std::string_view> segments = split(path, '/');
  if (segments.back().empty()) segments.pop_back();
  std::vector<NodePtr> directories{tree_.top()};
  while (directories.size() < segments.size()) {
    const std::string_view segment = segments[directories.size() - 1];
    NodePtr next = tree_.entries_in_memory(*directories.back(), segment).directory.node;
    if (!next) break;
    directories.push_back(std::move(next));
  }
  directories.back()->directory->subdirectories.reset();
  // A directory without a marker disappears with its last entry, so a removal is followed upwards.
  const bool may_empty = change.kind != Change::Kind::kVersionAdded;
  for (size_t depth = directories.size(); depth-- > 0;) {
    forget_attributes(*directories[depth]);
    if (!reconcile(lock, directories[depth], segments[depth]) || !may_empty) break;
    directories[depth]->directory->subdirectories.reset();
  }
}

void ForeignChanges::show_again(TreeLock& lock, std::string_view path) {
  refresh(lock, {Change::Kind::kVersionAdded, std::string(bucket_of(path)),
                 std::string(object_key_of(path))});
}

void ForeignChanges::refresh_hard_links(TreeLock& lock, const Change& change,
                                        const std::string& path) {
  const auto displace_all = [&](InodeNumber inode, auto condition) {
    for (const NodePtr& node : tree_.nodes_of(inode)) {
      if (!node->unsettled && !node->at && !node->directory && condition(*node)) displace(node);
    }
  };
  if (change.key.starts_with(keys::kLinkRecordPrefix)) {
    const auto inode = parse_integer<uint64_t>(change.key.substr(keys::kLinkRecordPrefix.size()));
    if (inode) displace_all(InodeNumber{*inode}, [](const Node&) { return true; });
    return;
  }
  // A peer's new name may arrive after the record that lists it. A version that only adds to the
  // history, or to a shadow, gives the file no name.
  const auto lacks_the_name = [&](Node& node) {
    return node.has_link_record && node.stored_at(path) == nullptr;
  };
  const std::vector<NodePtr> linked = tree_.nodes_of(change.inode);
  if (change.kind == Change::Kind::kVersionAdded && !change.key.starts_with(keys::kRecordPrefix) &&
      std::ranges::any_of(linked, [&](const NodePtr& node) { return lacks_the_name(*node); })) {
    const auto now = lock.unlocked([&] { return store_.stat(change.bucket, change.key); });
    if (!now || now->id == change.version) displace_all(change.inode, lacks_the_name);
  }

  Node* const claimant = tree_.claimant(path);
  if (claimant == nullptr || claimant->unsettled) return;
  const NodePtr node = claimant->shared_from_this();
  auto current = lock.unlocked([&] { return store_.stat(change.bucket, change.key); });
  const StoredName* const name = node->stored_at(path);
  if (node->unsettled || name == nullptr) return;
  if (current && current->stamp == name->stamp) return;
  // A change to the file itself affects all its names. Any other change detaches only this name.
  const bool same_file =
      current && !current->delete_marker && inode_of(path, &*current) == node->inode;
  if (same_file || node->stored.size() == 1) return displace(node);
  detach_name(node, path);
}

void ForeignChanges::detach_name(const NodePtr& node, const std::string& path) {
  tree_.drop_claims(*node);
  std::erase_if(node->stored, [&](const StoredName& stored) { return stored.path == path; });
  tree_.make_claims(*node);
  for (const Link& link : std::vector(node->links)) {
    if (link.parent->stored.empty() || link.parent->stored[0].path + link.segment != path) continue;
    forget_entry(*link.parent, link.name);
    tree_.unlink(*node, *link.parent, link.name);
  }
  forget_attributes(*node);
}

bool ForeignChanges::reconcile(TreeLock& lock, const NodePtr& parent, std::string_view segment) {
  Tree::Entries entries = tree_.entries_in_memory(*parent, segment);
  const bool in_memory = entries.directory.node || entries.file.node;
  StoredEntries stored;
  if (in_memory || is_hashed(segment)) {
    // What cannot be read is treated as gone. The next lookup then reports the error.
    if (auto read = tree_.read_stored(lock, *parent, segment)) stored = read.take();
    entries = tree_.entries_in_memory(*parent, segment);
  }
  if (parent->stored.empty()) return false;
  reconcile_nodes(*parent, segment, stored);

  // The kernel also remembers the names that were absent.
  const auto& found = stored.file ? stored.file : stored.directory;
  const std::string name = found ? found->name : name_for(segment);
  for (const std::string& candidate : {name, concat(name, kShadowSuffix)}) {
    if (!parent->directory->children.contains(candidate)) forget_entry(*parent, candidate);
  }
  return !entries.directory.node || !entries.directory.node->is_live();
}

void ForeignChanges::reconcile_nodes(const Node& parent, std::string_view segment,
                                     const StoredEntries& stored) {
  if (parent.stored.empty()) return;
  const Tree::Entries entries = tree_.entries_in_memory(parent, segment);
  const auto is_stored_here = [&](const NodePtr& node) {
    return node && !node->unsettled &&
           node->stored_at(child_path(parent.stored[0].path, segment, node->is_directory()));
  };
  if (is_stored_here(entries.directory.node)) {
    reconcile_directory(parent, entries.directory.node, stored);
  }
  if (is_stored_here(entries.file.node)) reconcile_file(parent, entries.file, stored);
}

void ForeignChanges::reconcile_file(const Node& parent, const Tree::Entry& entry,
                                    const StoredEntries& stored) {
  Node& node = *entry.node;
  const StoredName* const name = stored.file ? node.stored_at(stored.file->place.path) : nullptr;
  const bool was_shadowed = stored.file && entry.name != stored.file->name;
  // A shared store may not yet show a directory that is in memory, or still show one that has left.
  const bool is_shared = !tree_.traits().reports_changes;
  const bool is_shadowed =
      (stored.directory && !(is_shared && tree_.claimant(stored.directory->place.path))) ||
      (is_shared && was_shadowed && parent.directory->children.contains(stored.file->name));
  const bool is_other_file = !stored.file || stored.file->inode != node.inode;
  if (is_shared && is_other_file && node.stored.size() > 1) {
    const auto link = std::ranges::find_if(node.links, [&](const Link& one) {
      return one.parent.get() == &parent && one.name == entry.name;
    });
    return detach_name(entry.node, parent.stored[0].path + link->segment);
  }
  if (name == nullptr || !is_known_as(*name, stored.file->place) || was_shadowed != is_shadowed) {
    return displace(entry.node);
  }
  Attributes attributes = tree_.shown_attributes(*stored.file, parent);
  if ((attributes.mode & S_IFMT) != (node.attributes.mode & S_IFMT)) return displace(entry.node);
  node.foreign_metadata_bytes = stored.file->foreign_metadata_bytes;
  if (is_shared) reconcile_links(node, *stored.file);
  if (attributes == node.attributes) return;
  node.attributes = std::move(attributes);
  forget_attributes(node);
}

// A name that has been looked up is checked by its own lookups.
void ForeignChanges::reconcile_links(Node& node, const StoredEntry& entry) {
  if (!node.has_link_record && !entry.has_link_record) return;
  std::map<std::string_view, const StoredName*> unknown;
  for (const StoredName& sibling : entry.siblings) unknown.emplace(sibling.path, &sibling);
  const size_t before = node.stored.size();
  tree_.drop_claims(node);
  const size_t removed = std::erase_if(node.stored, [&](const StoredName& name) {
    return unknown.erase(name.path) == 0 && name.unloaded;
  });
  for (const auto& [path, sibling] : unknown) {
    if (tree_.claimant(path) == nullptr) node.stored.push_back(*sibling);
  }
  node.has_link_record = true;
  tree_.make_claims(node);
  if (removed > 0 || node.stored.size() != before) forget_attributes(node);
}

void ForeignChanges::reconcile_directory(const Node& parent, const NodePtr& node,
                                         const StoredEntries& stored) {
  if (stored.directory) {
    Attributes attributes = tree_.shown_attributes(*stored.directory, parent);
    const InodeNumber inode =
        stored.directory->records_inode ? stored.directory->inode : node->inode;
    if (attributes == node->attributes && inode == node->inode) return;
    node->attributes = std::move(attributes);
    tree_.renumber(*node, inode);
    node->journal_epoch = 0;
    forget_attributes(*node);
  } else if (has_unsettled(*node)) {
    overlay_.changed(node, Overlay::Change::kAttributes, clock_.now());
    journal_.end_record();
  } else {
    displace(node);
  }
}

void ForeignChanges::displace(const NodePtr& node) {
  while (node->directory && !node->directory->children.empty()) {
    displace(node->directory->children.begin()->second->shared_from_this());
  }
  if (node->file && !node->links.empty() && !node->stored.empty()) {
    node->file->displacement = {std::string(bucket_of(node->stored[0].path)), node->links[0],
                                node->stored[0].version};
  }
  while (!node->links.empty()) {
    const Link link = node->links.back();
    forget_entry(*link.parent, link.name);
    tree_.unlink(*node, *link.parent, link.name);
  }
  const StoredName base = node->stored.empty() ? StoredName() : node->stored[0];
  tree_.drop_claims(*node);
  node->stored.clear();
  node->has_link_record = false;
  node->displaced = true;
  if (node->file && node->file->handles > 0 && !node->file->orphan) overlay_.orphan(*node, {base});
  forget_attributes(*node);
}

void ForeignChanges::set_kernel(std::shared_ptr<KernelCache> kernel, NodeId root) {
  kernel_ = std::move(kernel);
  root_ = root;
}

void ForeignChanges::forget_entry(const Node& parent, const std::string& name) {
  if (!kernel_ || (parent.kernel_references == 0 && parent.id != root_)) return;
  kernel_->forget_entry(parent.id == root_ ? kMountRoot : parent.id, name);
}

void ForeignChanges::forget_attributes(Node& node) {
  if (!node.unsettled) overlay_.keep(node);
  if (!kernel_ || (node.kernel_references == 0 && node.id != root_)) return;
  kernel_->forget_attributes(node.id == root_ ? kMountRoot : node.id);
}

}  // namespace xlfs
