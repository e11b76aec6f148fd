#include "fusefs/posix/name_calls.h"

#include "fusefs/kept/call_effect.h"
#include "fusefs/mapping/acl.h"
#include "fusefs/mapping/name_escape.h"
#include "fusefs/mapping/store_path.h"

namespace xlfs {
namespace {

using NodeChange = Overlay::Change;

constexpr size_t kMaxLinks = 65000;

template <typename Prepare>
Result<void> retry_until_lock_is_kept(TreeLock& lock, Prepare prepare) {
  for (;;) {
    const uint64_t releases = lock.releases();
    XLFS_TRY(prepare());
    if (lock.releases() == releases) return {};
  }
}

Error absent() {
  return Error(ErrorCode::kNotFound, "no such file");
}

Error exists() {
  return Error(ErrorCode::kExists, "the name is taken");
}

Error only_buckets() {
  return Error(ErrorCode::kNotPermitted, "the root holds only buckets; make a directory first");
}

Error across_buckets() {
  return Error(ErrorCode::kCrossDevice, "the names are in different buckets");
}

const Node* bucket_above(const Node& directory) {
  const Node* node = &directory;
  while (!node->links.empty() && node->links[0].parent->id != kTopNode) {
    node = node->links[0].parent.get();
  }
  return node;
}

gid_t group_for(const PosixCaller& caller, const Node& directory) {
  return (directory.attributes.mode & S_ISGID) != 0 ? directory.attributes.gid : caller.gid;
}

bool is_within(const Node& directory, const Node& ancestor) {
  const Node* node = &directory;
  while (node != &ancestor && !node->links.empty()) node = node->links[0].parent.get();
  return node == &ancestor;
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
  if (made->is_directory() && tree_.traits().reports_changes) {
    made->directory->subdirectories = 0;
    made->directory->stored_segments.start_empty();
  } else if (!made->is_directory()) {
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
    return Error(ErrorCode::kNotPermitted, "S3 has no hard links");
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
  if (is_first_name) overlay_.changed(file, NodeChange::kBytes, now);
  note_new_names(file, now);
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

struct NameCalls::Rename {
  struct End {
    NodePtr parent;
    std::string_view name;
    NodePtr node;
    NodePtr shadowed;
  };

  End from;
  End to;
  RenameMode mode;
};

Result<void> NameCalls::prepare(TreeLock& lock, Rename& rename) {
  for (Rename::End* end : {&rename.from, &rename.to}) {
    end->node = XLFS_TRY(claim_name(lock, end->parent, end->name));
    const bool is_directory = end->node && end->node->is_directory();
    end->shadowed = is_directory ? XLFS_TRY(find_shadowed(lock, end->parent, *end->node)) : nullptr;
  }
  const NodePtr& moved = rename.from.node;
  const NodePtr& replaced = rename.to.node;
  if (!moved || (!replaced && rename.mode == RenameMode::kExchange)) return absent();
  if (replaced && rename.mode == RenameMode::kNoReplace) return exists();
  if (moved == replaced) return {};
  if (moved->is_damaged() || (rename.mode == RenameMode::kExchange && replaced->is_damaged())) {
    return damaged_file(tree_.any_path_of(moved->is_damaged() ? *moved : *replaced));
  }
  if (moved->is_directory()) XLFS_TRY(settler_.admit_directory_move(lock));
  if (rename.from.parent->id == kTopNode ||
      bucket_above(*rename.from.parent) != bucket_above(*rename.to.parent)) {
    return across_buckets();
  }
  const bool exchanges = rename.mode == RenameMode::kExchange;
  if (is_within(*rename.to.parent, *moved) ||
      (exchanges && is_within(*rename.from.parent, *replaced))) {
    return invalid("a directory cannot move into itself");
  }
  if (!replaced || exchanges) return {};
  if (moved->is_directory()) return check_empty(lock, replaced);
  if (replaced->is_directory()) return Error(ErrorCode::kIsDirectory, "a directory");
  return {};
}

Result<void> NameCalls::check_quotas(TreeLock& lock, const Rename& rename) {
  QuotaGuard& quotas = admission_.quotas();
  if (!quotas.exist() || rename.from.node == rename.to.node) return {};
  const auto check = [&](const Rename::End& from, const Rename::End& to) -> Result<void> {
    const Node& moved = *from.node;
    const QuotaGuard::Place place{tree_.path_of(*from.parent), moved.attributes.uid,
                                  moved.attributes.gid};
    const std::string target = tree_.path_of(*to.parent);
    if (moved.is_directory())
      return quotas.check_directory_move(tree_.path_of(moved),
                                         child_path(target, segment_for(to.name, true), true));
    return quotas.admit_move(lock, moved, &place, {target, place.uid, place.gid});
  };
  XLFS_TRY(check(rename.from, rename.to));
  return rename.mode == RenameMode::kExchange ? check(rename.to, rename.from) : Result<void>();
}

Result<void> NameCalls::check_moves_fit(TreeLock& lock, const Rename& rename, bool loads) {
  if (!tree_.traits().has_size_limits || rename.from.node == rename.to.node) return {};
  const auto check = [&](const NodePtr& moved, const Rename::End& to) -> Result<void> {
    XLFS_TRY(admission_.check_fits(*to.parent, to.name, moved->attributes,
                                   moved->foreign_metadata_bytes));
    if (!moved->is_directory()) return {};
    const std::string path =
        child_path(tree_.path_of(*to.parent), segment_for(to.name, true), true);
    if (path.size() <= tree_.path_of(*moved).size()) return {};
    return admission_.check_all_fit(lock, moved, path, loads);
  };
  XLFS_TRY(check(rename.from.node, rename.to));
  return rename.mode == RenameMode::kExchange ? check(rename.to.node, rename.from) : Result<void>();
}

Result<void> NameCalls::rename(NodeId parent, std::string_view name, NodeId new_parent,
                               std::string_view new_name, RenameMode mode,
                               const PosixCaller* whiteout_by) {
  TreeLock lock(tree_.mutex());
  const auto source = XLFS_TRY(nodes_.directory(parent));
  const auto target = XLFS_TRY(nodes_.directory(new_parent));
  Rename rename{.from = {source, name}, .to = {target, new_name}, .mode = mode};
  const Rename::End& from = rename.from;
  const Rename::End& to = rename.to;
  if (from.parent->at) return Error(ErrorCode::kReadOnly, "read-only");
  XLFS_TRY(admission_.ask_guards(*from.parent, name, 0));
  XLFS_TRY(admission_.admit(lock, *to.parent, {}, new_name));
  XLFS_TRY(retry_until_lock_is_kept(lock, [&] { return prepare(lock, rename); }));
  const uint64_t releases = lock.releases();
  XLFS_TRY(check_quotas(lock, rename));
  XLFS_TRY(check_moves_fit(lock, rename, true));
  if (lock.releases() != releases) {
    XLFS_TRY(retry_until_lock_is_kept(lock, [&] { return prepare(lock, rename); }));
    XLFS_TRY(check_moves_fit(lock, rename, false));
  }
  if (from.node == to.node) return {};

  const Timestamp now = clock_.now();
  tree_.detach(*from.node, *from.parent, name);
  if (to.node) tree_.detach(*to.node, *to.parent, new_name);
  tree_.attach(from.node, to.parent, new_name);
  if (mode == RenameMode::kExchange) tree_.attach(to.node, from.parent, name);
  for (const Rename::End* end : {&from, &to}) {
    if (end->shadowed != from.node) unshadow(end->shadowed, end->parent, end->name, now);
    if (end == &from || to.parent != from.parent) touch(end->parent, now);
    if (end->node) note_new_names(end->node, now);
  }
  if (whiteout_by != nullptr) {
    const FileTime time = FileTime::of(now);
    const NodePtr whiteout =
        tree_.make(inode_from_bits(random_u64()), {S_IFCHR,
                                                   whiteout_by->uid,
                                                   group_for(*whiteout_by, *from.parent),
                                                   0,
                                                   time,
                                                   time,
                                                   time,
                                                   {}});
    whiteout->file = std::make_unique<FileState>();
    tree_.attach(whiteout, from.parent, name);
    overlay_.changed(whiteout, NodeChange::kBytes, now);
  }
  Result<void> published = publish_name(lock, *from.parent, name);
  if (!published) foreign_.forget_entry(*to.parent, std::string(new_name));
  return published;
}

}  // namespace xlfs
