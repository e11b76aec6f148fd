// The part of NameCalls that renames.

#include "fusefs/mapping/name_escape.h"
#include "fusefs/mapping/store_path.h"
#include "fusefs/posix/name_calls.h"
#include "fusefs/posix/name_rules.h"

namespace xlfs {
namespace {

using namespace name_rules;

bool is_within(const Node& directory, const Node& ancestor) {
  const Node* node = &directory;
  while (node != &ancestor && !node->links.empty()) node = node->links[0].parent.get();
  return node == &ancestor;
}

}  // namespace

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
  // Set if another host has made it, which stores the times of the parents itself.
  bool is_foreign = false;
  // May be empty. It runs when nothing else can change before the rename is made.
  std::function<Result<void>()> check_last;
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
    // A site moves a directory without the mount's reading what is below it.
    if (!moved->is_directory() || backing_.mover() != nullptr) return {};
    const std::string path =
        child_path(tree_.path_of(*to.parent), segment_for(to.name, true), true);
    if (path.size() <= tree_.path_of(*moved).size()) return {};
    return admission_.check_all_fit(lock, moved, path, loads);
  };
  XLFS_TRY(check(rename.from.node, rename.to));
  return rename.mode == RenameMode::kExchange ? check(rename.to.node, rename.from) : Result<void>();
}

// A site moves what it has, so all that belongs below the directory must be there first. Any other
// shared store has to copy each file.
Result<void> NameCalls::ready_shared_store(TreeLock& lock, const Rename& rename) {
  if (backing_.shared() == nullptr || rename.from.node == rename.to.node) return {};
  const NodePtr swapped = rename.mode == RenameMode::kExchange ? rename.to.node : nullptr;
  for (const NodePtr& moved : {rename.from.node, swapped}) {
    if (moved) XLFS_TRY(admission_.check_copyable(lock, *moved));
    if (!moved || !moved->is_directory() || !moved->is_live() || backing_.mover() == nullptr)
      continue;
    const std::string path = tree_.path_of(*moved);
    const KeyScope below{std::string(bucket_of(path)), std::string(key_of(path)), true};
    XLFS_TRY(fence_.settle(lock, below, false));
  }
  return {};
}

Result<void> NameCalls::rename(NodeId parent, std::string_view name, NodeId new_parent,
                               std::string_view new_name, RenameMode mode,
                               const PosixCaller* whiteout_by) {
  TreeLock lock(tree_.mutex());
  const auto source = XLFS_TRY(nodes_.directory(parent));
  const auto target = XLFS_TRY(nodes_.directory(new_parent));
  Rename rename{.from = {source, name}, .to = {target, new_name}, .mode = mode};
  return carry_out(lock, rename, whiteout_by);
}

Result<void> NameCalls::move_directory(const DirectoryMove& move, const KeyCheck& check_keys) {
  TreeLock lock(tree_.mutex());
  const Error unlike(ErrorCode::kPreconditionFailed, "the directories are not as the move expects");
  const std::string to = concat(move.bucket, '/', move.to);
  const KeyScope below{move.bucket, move.from, true};
  const NodePtr moved = XLFS_TRY(tree_.find_path(lock, concat(move.bucket, '/', move.from)));
  if (!moved || moved->inode != move.inode) {
    const NodePtr there = XLFS_TRY(tree_.find_path(lock, to));
    return there && there->inode == move.inode ? journal_.flush(lock) : unlike;
  }
  const NodePtr parent = XLFS_TRY(tree_.find_path(lock, directory_above(to)));
  if (check_keys) XLFS_TRY(fence_.settle(lock, below, true));
  if (!parent || !moved->is_live() || (check_keys && moved->stored.empty()) ||
      segment_for(move.name, true) != last_segment_of(to))
    return unlike;
  const Link old = moved->links[0];
  const uint64_t changes = check_keys ? tree_.changes_below(lock, *moved) : 0;
  if (check_keys) XLFS_TRY(lock.unlocked(check_keys));

  Rename rename{.from = {old.parent, old.name},
                .to = {parent, move.name},
                .mode = RenameMode::kNoReplace,
                .is_foreign = true};
  // A key that has come since the check may be one that the caller must not move.
  rename.check_last = [&]() -> Result<void> {
    const bool is_as_checked =
        !check_keys || (!fence_.has_unsettled(below) && !moved->stored.empty() &&
                        tree_.changes_below(lock, *moved) == changes);
    const bool is_in_place = rename.from.node == moved &&
                             tree_.path_of(*parent) == directory_above(to) &&
                             key_of(tree_.path_of(*moved)) == move.from;
    // A file of the directory's old name would get another key, which that host does not expect.
    return is_as_checked && is_in_place && !rename.from.shadowed ? Result<void>() : unlike;
  };
  const Result<void> renamed = carry_out(lock, rename, nullptr);
  foreign_.forget_entry(*old.parent, old.name);
  foreign_.forget_entry(*parent, move.name);
  for (const NodePtr& changed : {moved, old.parent, parent}) foreign_.forget_attributes(*changed);
  XLFS_TRY(renamed);
  return journal_.flush(lock);
}

Result<void> NameCalls::carry_out(TreeLock& lock, Rename& rename, const PosixCaller* whiteout_by) {
  const Rename::End& from = rename.from;
  const Rename::End& to = rename.to;
  const std::string_view name = from.name;
  const std::string_view new_name = to.name;
  const RenameMode mode = rename.mode;
  if (from.parent->at) return Error(ErrorCode::kReadOnly, "read-only");
  XLFS_TRY(admission_.ask_guards(*from.parent, name, 0));
  XLFS_TRY(admission_.admit(lock, *to.parent, {}, new_name));
  XLFS_TRY(retry_until_lock_is_kept(lock, [&] { return prepare(lock, rename); }));
  const uint64_t releases = lock.releases();
  XLFS_TRY(check_quotas(lock, rename));
  XLFS_TRY(check_moves_fit(lock, rename, true));
  XLFS_TRY(ready_shared_store(lock, rename));
  if (lock.releases() != releases) {
    XLFS_TRY(retry_until_lock_is_kept(lock, [&] { return prepare(lock, rename); }));
    XLFS_TRY(check_moves_fit(lock, rename, false));
  }
  if (rename.check_last) XLFS_TRY(rename.check_last());
  if (from.node == to.node) return {};

  const Timestamp now = clock_.now();
  tree_.detach(*from.node, *from.parent, name);
  if (to.node) tree_.detach(*to.node, *to.parent, new_name);
  tree_.attach(from.node, to.parent, new_name);
  if (mode == RenameMode::kExchange) tree_.attach(to.node, from.parent, name);
  for (const Rename::End* end : {&from, &to}) {
    if (end->shadowed != from.node) unshadow(end->shadowed, end->parent, end->name, now);
    if (!rename.is_foreign && (end == &from || to.parent != from.parent)) touch(end->parent, now);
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
    overlay_.changed(whiteout, Overlay::Change::kBytes, now);
  }
  Result<void> published = publish_name(lock, *from.parent, name);
  if (!published) foreign_.forget_entry(*to.parent, std::string(new_name));
  return published;
}

}  // namespace xlfs
