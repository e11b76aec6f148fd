#include "fusefs/posix/attribute_calls.h"

#include <algorithm>

#include "engine/meta/replication_marks.h"
#include "fusefs/mapping/acl.h"
#include "fusefs/mapping/store_path.h"

namespace xlfs {
namespace {

constexpr std::string_view kReplicationXattr = "user.xlfs.replication";
constexpr std::string_view kMomentXattr = "user.xlfs.moment";
constexpr size_t kMaxXattrBytesPerFile = 128 * kKiB;
constexpr size_t kMaxXattrListBytes = 64 * kKiB;

Error no_attribute() {
  return Error(ErrorCode::kNoAttribute, "no such attribute");
}

Result<void> check_xattr_name(std::string_view name) {
  if (name.starts_with("user.xlfs.")) return Error(ErrorCode::kNotPermitted, "reserved for xlfs");
  if (name == kAccessAcl || name == kDefaultAcl) return {};
  for (const std::string_view space : {"user.", "trusted.", "security."}) {
    if (name == space) return invalid("the attribute has no name");
    if (name.starts_with(space)) return {};
  }
  return Error(ErrorCode::kUnsupported, "unknown attribute namespace");
}

Result<void> check_xattr_room(const Metadata& xattrs) {
  size_t names = 0;
  size_t values = 0;
  for (const auto& [name, value] : xattrs) {
    names += name.size() + 1;
    values += value.size();
  }
  if (names <= kMaxXattrListBytes && names + values <= kMaxXattrBytesPerFile) return {};
  return Error(ErrorCode::kNoSpace, "a file's extended attributes may take 128 KiB");
}

bool may_keep_setgid(const PosixCaller& caller, gid_t group) {
  return caller.uid == 0 || caller.is_in_group(group) == true;
}

}  // namespace

Result<void> AttributeCalls::edit(NodeId id,
                                  const std::function<Result<void>(Attributes&)>& change) {
  TreeLock lock(tree_.mutex());
  const NodePtr edited = XLFS_TRY(nodes_.node(id));
  XLFS_TRY(admission_.admit(lock, *edited, {}));
  if (edited->id == kTopNode) {
    return Error(ErrorCode::kNotPermitted, "the list of buckets has no attributes to change");
  }
  if (!edited->is_directory()) XLFS_TRY(admission_.check_copyable(lock, *edited));
  fence_.wait_for_node(lock, *edited);
  if (edited->is_damaged()) return damaged_file(tree_.any_path_of(*edited));
  // ESTALE makes the kernel look the path up again.
  if (edited->displaced) return Error(ErrorCode::kStale, "the file was replaced");

  const Timestamp now = clock_.now();
  Attributes attributes = edited->attributes;
  attributes.ctime = FileTime::of(now);
  XLFS_TRY(change(attributes));
  XLFS_TRY(admission_.check_fits(*edited, attributes));
  const Attributes old = std::exchange(edited->attributes, std::move(attributes));
  overlay_.changed(edited, Overlay::Change::kAttributes, now);
  const auto access_of = [](const Attributes& of) {
    return std::tie(of.mode, of.uid, of.gid, of.xattrs);
  };
  if (edited->unsettled && access_of(old) != access_of(edited->attributes))
    edited->unsettled->has_new_access = true;
  journal_.end_record_of_call();
  return journal_.publish(lock);
}

// A file that its group may not execute keeps setgid, unless the caller is a stranger to the group.
Result<mode_t> AttributeCalls::privileges_of(NodeId id, const PosixCaller& caller,
                                             bool is_checked) {
  TreeLock lock(tree_.mutex());
  const NodePtr node = XLFS_TRY(nodes_.node(id));
  const mode_t mode = node->is_directory() ? 0 : node->attributes.mode;
  const gid_t group = node->attributes.gid;
  // The kernel checks nothing for a chown that names neither an owner nor a group.
  const bool may_change =
      caller.uid == 0 || caller.uid == node->attributes.uid || node->is_open_for_writing();
  if ((mode & (S_ISUID | S_ISGID)) != 0 && !may_change && !is_checked)
    return Error(ErrorCode::kNotPermitted, "only the owner may change the file");
  const bool keeps_setgid = (mode & (S_ISGID | S_IXGRP)) == S_ISGID &&
                            lock.unlocked([&] { return may_keep_setgid(caller, group); });
  return mode & (keeps_setgid ? S_ISUID : S_ISUID | S_ISGID);
}

Result<void> AttributeCalls::drop_privileges(NodeId id, const PosixCaller& caller) {
  if (XLFS_TRY(privileges_of(id, caller, true)) != 0)
    XLFS_TRY(set_attributes(id, {.drops_privileges = true}, caller));
  return {};
}

Result<NodeStatus> AttributeCalls::set_attributes(NodeId id, const AttributeChange& change,
                                                  const PosixCaller& caller) {
  const bool is_checked = change.size_bytes || change.uid || change.gid;
  const mode_t dropped =
      change.drops_privileges ? XLFS_TRY(privileges_of(id, caller, is_checked)) : 0;
  if (QuotaGuard& quotas = admission_.quotas(); (change.uid || change.gid) && quotas.exist()) {
    TreeLock lock(tree_.mutex());
    const NodePtr node = XLFS_TRY(nodes_.node(id));
    const QuotaGuard::Place from = quotas.place_of(*node);
    XLFS_TRY(quotas.admit_move(
        lock, *node, &from,
        {from.directory, change.uid.value_or(from.uid), change.gid.value_or(from.gid)}));
  }
  if (change.size_bytes) {
    TreeLock lock(tree_.mutex());
    XLFS_TRY(data_.resize(lock, XLFS_TRY(nodes_.node(id)), *change.size_bytes));
  }
  XLFS_TRY(edit(id, [&](Attributes& attributes) -> Result<void> {
    attributes.mode &= ~dropped;
    if (change.mode) set_permissions(attributes, *change.mode);
    attributes.uid = change.uid.value_or(attributes.uid);
    attributes.gid = change.gid.value_or(attributes.gid);
    if (change.atime) attributes.atime = change.atime->value_or(attributes.ctime);
    if (change.mtime) attributes.mtime = change.mtime->value_or(attributes.ctime);
    return {};
  }));
  return lookups_.status(id);
}

Result<std::string> AttributeCalls::replication_state(TreeLock& lock, const Node& node) {
  PeerView* const peers = options_.peers;
  const std::string path = tree_.any_path_of(node);
  if (peers == nullptr || !node.is_live() || path.empty() || node.at) return no_attribute();
  // A file below a renamed directory has no changes of its own, but is not yet stored at its path.
  const bool is_pending =
      node.unsettled || std::ranges::count(node.stored, path, &StoredName::path) == 0;
  return lock.unlocked([&]() -> Result<std::string> {
    const std::string_view bucket = bucket_of(path);
    const std::string_view key = object_key_of(path);
    const auto version = is_pending ? ObjectVersion() : backing_.store().stat(bucket, key);
    if (version.is(ErrorCode::kNotFound)) return no_attribute();
    if (!version) return version.error();
    const std::string_view state = peers->replication_state(bucket, key, *version);
    if (state.empty()) return no_attribute();
    return std::string(is_pending ? marks::kPending : state);
  });
}

Result<std::string> AttributeCalls::get_xattr(NodeId id, std::string_view name) {
  TreeLock lock(tree_.mutex());
  const NodePtr found = XLFS_TRY(nodes_.node(id));
  if (name == kReplicationXattr) return replication_state(lock, *found);
  if (name == kMomentXattr && found->at && !history_.is_index(*found)) return found->at->describe();
  const auto xattr = found->attributes.xattrs.find(name);
  if (xattr == found->attributes.xattrs.end()) return no_attribute();
  return xattr->second;
}

Result<std::vector<std::string>> AttributeCalls::list_xattrs(const PosixCaller& caller, NodeId id) {
  const TreeLock lock(tree_.mutex());
  const NodePtr found = XLFS_TRY(nodes_.node(id));
  std::vector<std::string> names;
  for (const auto& [name, value] : found->attributes.xattrs) {
    if (caller.uid == 0 || !name.starts_with("trusted.")) names.push_back(name);
  }
  return names;
}

Result<void> AttributeCalls::set_xattr(const PosixCaller& caller, NodeId id, std::string_view name,
                                       std::string_view value, XattrMode mode) {
  XLFS_TRY(check_xattr_name(name));
  if (name.starts_with("system.") && !is_valid_acl(value)) {
    return invalid("not an ACL");
  }
  const bool drops_setgid =
      name == kAccessAcl && !may_keep_setgid(caller, XLFS_TRY(lookups_.status(id)).stat.st_gid);
  return edit(id, [&](Attributes& attributes) -> Result<void> {
    const bool is_set = attributes.xattrs.contains(name);
    if (is_set && mode == XattrMode::kCreate) return Error(ErrorCode::kExists, "already set");
    if (!is_set && mode == XattrMode::kReplace) return no_attribute();
    if (name == kAccessAcl) {
      set_access_acl(attributes, value);
      if (drops_setgid) attributes.mode &= ~S_ISGID;
    } else {
      set_value(attributes.xattrs, name, value);
    }
    return check_xattr_room(attributes.xattrs);
  });
}

Result<void> AttributeCalls::remove_xattr(NodeId id, std::string_view name) {
  XLFS_TRY(check_xattr_name(name));
  return edit(id, [&](Attributes& attributes) -> Result<void> {
    // Every file has an ACL, even if only the one that its mode stands for.
    const bool removed = attributes.xattrs.erase(std::string(name)) > 0;
    if (!removed && !name.starts_with("system.")) return no_attribute();
    return {};
  });
}

}  // namespace xlfs
