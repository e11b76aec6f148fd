#include "fusefs/posix/name_calls.h"

#include "fusefs/kept/call_effect.h"
#include "fusefs/mapping/acl.h"
#include "fusefs/mapping/name_escape.h"
#include "fusefs/mapping/store_path.h"
#include "fusefs/posix/name_rules.h"

namespace xlfs {
namespace {

using namespace name_rules;
using NodeChange = Overlay::Change;

constexpr size_t kMaxLinks = 65000;

Error only_buckets() {
  return Error(ErrorCode::kNotPermitted, "the root holds only buckets; make a directory first");
}

}  // namespace

// Waits until no lease covers a name that is about to change, and gives the node there, or null.
Result<NodePtr> NameCalls::claim_name(TreeLock& lock, const NodePtr& parent,
                                      std::string_view name) {
  fence_.wait_for_node(lock, *parent);
  fence_.wait_for_name(lock, *parent, name);
  if (!parent->is_live()) return absent();
  NodePtr found = XLFS_TRY(lookups_.find(lock, parent, name));
  if (found == history_.node()) return Error(ErrorCode::kReadOnly, ".at is the history");
  if (found) fence_.wait_for_node(lock, *found);
  if (!found && name.size() > kMaxNameBytes) {
    return Error(ErrorCode::kNameTooLong, "a name may have 255 bytes");
  }
  return found;
}

void NameCalls::note_new_names(const NodePtr& node, Timestamp now) {
  node->attributes.ctime = FileTime::of(now);
  // A link record carries the new ctime. A file without one needs a new version, even at its old
  // key.
  const bool is_linked = node->has_link_record || node->name_count() > 1;
  overlay_.changed(node, is_linked ? NodeChange::kNames : NodeChange::kAttributes, now);
  if (node->unsettled) node->unsettled->is_lasting = true;
}

void NameCalls::touch(const NodePtr& directory, Timestamp now) {
  directory->attributes.mtime = directory->attributes.ctime = FileTime::of(now);
  overlay_.changed(directory, NodeChange::kTimes, now);
}

// The change stands even if publishing fails. The kernel assumes otherwise, so it must look again.
Result<void> NameCalls::publish_name(TreeLock& lock, const Node& parent, std::string_view name) {
  journal_.end_record_of_call();
  Result<void> published = journal_.publish(lock);
  if (!published) foreign_.forget_entry(parent, std::string(name));
  return published;
}

Result<NodeStatus> NameCalls::make(const PosixCaller& caller, NodeId parent, std::string_view name,
                                   const NewNode& what) {
  TreeLock lock(tree_.mutex());
  const NodePtr above = XLFS_TRY(nodes_.directory(parent));
  XLFS_TRY(admission_.admit(lock, *above, {what.target.size(), 1}, name));
  const std::string home = admission_.quotas().exist() ? tree_.path_of(*above) : "";
  if (!home.empty())
    XLFS_TRY(admission_.quotas().admit_file(lock, {home, caller.uid, group_for(caller, *above)}));
  if (S_ISREG(what.mode)) settler_.admit_new_file(lock);
  if (!what.target.empty() && above->id != kTopNode) {
    const auto bucket = backing_.traits_of(bucket_of(tree_.any_path_of(*above)));
    if (bucket && bucket->encrypts) XLFS_TRY(admission_.check_can_encrypt());
  }
  XLFS_TRY(retry_until_lock_is_kept(lock, [&]() -> Result<void> {
    if (XLFS_TRY(claim_name(lock, above, name))) return exists();
    return {};
  }));

  const Timestamp now = clock_.now();
  const FileTime time = FileTime::of(now);
  Attributes attributes{what.mode, caller.uid, caller.gid, what.device, time, time, time, {}};
  inherit(attributes, above->attributes, caller.umask);
  if (above->id == kTopNode) return make_bucket(lock, name, std::move(attributes));
  XLFS_TRY(admission_.check_fits(*above, name, attributes, 0));

  const NodePtr made = tree_.make(inode_from_bits(random_u64()), std::move(attributes));
  if (made->is_directory()) {
    if (tree_.traits().reports_changes) made->directory->subdirectories = 0;
  } else {
    made->file = std::make_unique<FileState>();
    made->file->home = home;
    made->size_bytes = made->data_bytes = what.target.size();
    if (!what.target.empty()) {
      made->file->content.put(
          {.length = what.target.size(),
           .tick = overlay_.next_tick(),
           .buffer = std::make_shared<Buffer>(std::string(what.target), overlay_.buffer_meter())});
    }
  }
  tree_.attach(made, above, name);
  touch(above, now);
  overlay_.changed(made, made->file ? NodeChange::kBytes : NodeChange::kAttributes, now);
  if (what.opens) {
    // Like a write, the creation need not be on the drives until the file is closed.
    made->file->handles = made->file->writers = 1;
    journal_.end_record_of_call();
  } else {
    XLFS_TRY(publish_name(lock, *above, name));
  }
  return nodes_.refer(made);
}

Result<NodeStatus> NameCalls::make_nameless(const PosixCaller& caller, NodeId parent, mode_t mode,
                                            bool is_linkable) {
  TreeLock lock(tree_.mutex());
  const NodePtr above = XLFS_TRY(nodes_.directory(parent));
  XLFS_TRY(admission_.admit(lock, *above, {0, 1}));
  if (above->id == kTopNode) return only_buckets();
  const FileTime time = FileTime::of(clock_.now());
  Attributes attributes{mode, caller.uid, caller.gid, 0, time, time, time, {}};
  inherit(attributes, above->attributes, caller.umask);
  const NodePtr made = tree_.make(inode_from_bits(random_u64()), std::move(attributes));
  made->file = std::make_unique<FileState>(
      FileState{.handles = 1, .writers = 1, .home = tree_.path_of(*above)});
  overlay_.orphan(*made, {.is_linkable = is_linkable});
  return nodes_.refer(made);
}

// Making a bucket bypasses the journal, so all earlier changes are flushed first. It still takes a
// tick, so that the next cut is a new one.
Result<NodeStatus> NameCalls::make_bucket(TreeLock& lock, std::string_view name,
                                          Attributes attributes) {
  if (!S_ISDIR(attributes.mode)) return only_buckets();
  if (const Result<void> valid = check_bucket_name(name); !valid) {
    logger_.warn("mkdir in the root: ", valid.error().message);
    return valid.error();
  }
  XLFS_TRY(journal_.flush(lock));
  const Timestamp now = clock_.now();
  const std::string bucket(name);
  Batch batch{.writer = Writer::kMount, .operations = {MakeBucket{bucket, now}}};
  if (options_.version_new_buckets) batch.operations.emplace_back(enable_versioning(bucket, now));
  batch.operations.emplace_back(
      empty_version(bucket + '/', inode_from_bits(random_u64()), attributes, now));
  CallEffect::note_attempt();
  const auto committed = lock.unlocked([&] { return store_.commit(std::move(batch)); });
  tree_.note_store_change(bucket);
  overlay_.next_tick();
  if (!committed) return committed.error();
  const NodePtr made = XLFS_TRY(tree_.find(lock, tree_.top(), name));
  if (!made) return absent();
  return nodes_.refer(made);
}

Result<NodeStatus> NameCalls::link(NodeId id, NodeId parent, std::string_view name) {
  TreeLock lock(tree_.mutex());
  const NodePtr file = XLFS_TRY(nodes_.node(id));
  const NodePtr above = XLFS_TRY(nodes_.directory(parent));
  const auto is_linkable = [&file] {
    return file->file && file->file->orphan && file->file->orphan->is_linkable;
  };
  if (!tree_.traits().has_hard_links && !is_linkable())
    return Error(ErrorCode::kNotPermitted, "only an xlfs site has hard links");
  XLFS_TRY(admission_.admit(lock, *above, {0, 1}, name));
  XLFS_TRY(admission_.ask_guards(*above, name, file->size_bytes));
  if (file->is_directory()) return Error(ErrorCode::kNotPermitted, "a directory has one name");
  if (file->is_damaged()) return damaged_file(tree_.any_path_of(*file));
  if (file->at || above->id == kTopNode) return across_buckets();
  if (QuotaGuard& quotas = admission_.quotas(); quotas.exist()) {
    const QuotaGuard::Place from = quotas.place_of(*file);
    const QuotaGuard::Place to{tree_.path_of(*above), from.uid, from.gid};
    if (is_linkable() && from.directory != to.directory)
      XLFS_TRY(quotas.admit_move(lock, *file, &from, to));
    XLFS_TRY(quotas.admit_move(lock, *file, is_linkable() ? nullptr : &from, to));
  }
  XLFS_TRY(retry_until_lock_is_kept(lock, [&]() -> Result<void> {
    fence_.wait_for_node(lock, *file);
    if (XLFS_TRY(claim_name(lock, above, name))) return exists();
    return {};
  }));
  const bool is_first_name = is_linkable();
  if (!file->is_live() && !is_first_name)
    return file->displaced ? Error(ErrorCode::kStale, "replaced") : absent();
  const std::string path = is_first_name ? file->file->home : tree_.any_path_of(*file);
  if (bucket_of(path) != bucket_above(*above)->links[0].segment) return across_buckets();
  if (is_first_name) XLFS_TRY(admission_.check_fits(*above, name, file->attributes, 0));
  if (file->name_count() >= kMaxLinks) return Error(ErrorCode::kTooManyLinks, "too many links");

  const Timestamp now = clock_.now();
  tree_.attach(file, above, name);
  touch(above, now);
  if (is_first_name) {
    overlay_.changed(file, NodeChange::kBytes, now);
    note_new_names(file, now);
  } else {
    file->attributes.ctime = FileTime::of(now);
    overlay_.linked(file, now);
  }
  XLFS_TRY(publish_name(lock, *above, name));
  return nodes_.refer(file);
}

Result<void> NameCalls::unlink(NodeId parent, std::string_view name) {
  TreeLock lock(tree_.mutex());
  const NodePtr above = XLFS_TRY(nodes_.directory(parent));
  XLFS_TRY(admission_.admit(lock, *above, {}, name));
  NodePtr file;
  XLFS_TRY(retry_until_lock_is_kept(lock, [&]() -> Result<void> {
    file = XLFS_TRY(claim_name(lock, above, name));
    return {};
  }));
  if (!file) return absent();
  if (file->is_directory()) return Error(ErrorCode::kIsDirectory, "a directory");

  const Timestamp now = clock_.now();
  tree_.detach(*file, *above, name);
  touch(above, now);
  note_new_names(file, now);
  return publish_name(lock, *above, name);
}

// A second call needs no I/O, unless the store has changed below the directory.
Result<void> NameCalls::check_empty(TreeLock& lock, const NodePtr& directory) {
  const Error not_empty{ErrorCode::kNotEmpty, "the directory is not empty"};
  if (!directory->is_directory()) return Error(ErrorCode::kNotDirectory, "not a directory");
  // A settled entry in memory may have been removed by another host, unseen.
  while (directory->directory->children.empty() || !tree_.traits().reports_changes) {
    if (directory->stored.empty()) break;
    const uint64_t changes = tree_.changes_below(lock, *directory);
    if (directory->directory->empty_at == changes) break;
    for (const std::string& segment : XLFS_TRY(tree_.segments(lock, directory))) {
      const Tree::Entries entries = XLFS_TRY(tree_.entries_at(lock, directory, segment));
      if (entries.directory.node || entries.file.node) return not_empty;
    }
    directory->directory->empty_at = changes;
  }
  return directory->directory->children.empty() ? Result<void>() : not_empty;
}

// Finds the file that has the same key as this directory, or null.
Result<NodePtr> NameCalls::find_shadowed(TreeLock& lock, const NodePtr& parent,
                                         const Node& directory) {
  if (directory.links.empty()) return nullptr;
  const std::string segment = directory.links[0].segment;
  return XLFS_TRY(tree_.entries_at(lock, parent, segment)).file.node;
}

// A file keeps the name that it was shown under when the directory that shadowed it goes.
void NameCalls::unshadow(const NodePtr& file, const NodePtr& parent, std::string_view name,
                         Timestamp now) {
  const std::string shown = concat(name, kShadowSuffix);
  const auto entry = parent->directory->children.find(shown);
  if (!file || entry == parent->directory->children.end() || entry->second != file.get()) return;
  tree_.detach(*file, *parent, shown);
  tree_.attach(file, parent, shown);
  overlay_.changed(file, NodeChange::kNames, now);
}

Result<void> NameCalls::rmdir(NodeId parent, std::string_view name) {
  TreeLock lock(tree_.mutex());
  const NodePtr above = XLFS_TRY(nodes_.directory(parent));
  XLFS_TRY(admission_.admit(lock, *above, {}, name));
  NodePtr removed;
  NodePtr shadowed;
  XLFS_TRY(retry_until_lock_is_kept(lock, [&]() -> Result<void> {
    removed = XLFS_TRY(claim_name(lock, above, name));
    if (!removed) return absent();
    if (removed->is_directory()) shadowed = XLFS_TRY(find_shadowed(lock, above, *removed));
    return check_empty(lock, removed);
  }));
  if (above->id == kTopNode) return remove_bucket(lock, removed);

  const Timestamp now = clock_.now();
  tree_.detach(*removed, *above, name);
  unshadow(shadowed, above, name, now);
  touch(above, now);
  note_new_names(removed, now);
  return publish_name(lock, *above, name);
}

Result<void> NameCalls::remove_bucket(TreeLock& lock, const NodePtr& bucket) {
  const std::string name = bucket->links[0].name;
  XLFS_TRY(fence_.settle(lock, {.bucket = name, .is_prefix = true}, true));
  XLFS_TRY(journal_.flush(lock));
  CallEffect::note_attempt();
  const auto committed = lock.unlocked([&] {
    return store_.commit({.writer = Writer::kMount, .operations = {RemoveBucket{name}}});
  });
  if (committed.is(ErrorCode::kNotEmpty)) {
    logger_.warn("rmdir ", name, ": old versions remain; remove them with xlfs purge");
  }
  if (!committed) return committed.error();
  tree_.note_store_change(name);
  overlay_.next_tick();
  if (bucket->is_live()) tree_.unlink(*bucket, *tree_.top(), name);
  tree_.drop_claims(*bucket);
  bucket->stored.clear();
  overlay_.keep(*bucket);
  if (bucket->unsettled) overlay_.changed(bucket, NodeChange::kNames, clock_.now());
  journal_.end_record();
  return {};
}

}  // namespace xlfs
