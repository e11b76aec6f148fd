#include "fusefs/posix/present_rights.h"

#include <unistd.h>

#include "engine/api/metadata_keys.h"
#include "engine/past/shadows.h"
#include "fusefs/mapping/acl.h"
#include "fusefs/mapping/inode_number.h"
#include "fusefs/mapping/store_path.h"

namespace xlfs {
namespace {

Error denied() {
  return Error(ErrorCode::kAccessDenied, "today's permissions do not allow it");
}

class RightsCheck {
 public:
  RightsCheck(TreeLock& lock, StoreHistory& store, Tree& tree, InodeIndex* index,
              const PosixCaller& caller)
      : lock_(lock), store_(store), tree_(tree), index_(index), caller_(caller) {}

  // Without `inode`, this checks whichever file had the path last.
  Result<void> check(const std::string& path, std::optional<InodeNumber> inode, mode_t rights) {
    if (path.empty() || !checked_.emplace(path, inode, rights).second) return {};
    const NodePtr live = XLFS_TRY(tree_.find_path(lock_, path));
    if (live) XLFS_TRY(require(live->attributes, rights));
    if (inode && (!live || live->inode != inode)) XLFS_TRY(follow(path, inode, rights));
    if (!live) XLFS_TRY(follow(path, {}, rights));
    return check(std::string(directory_above(path)), {}, X_OK);
  }

 private:
  Result<void> require(const Attributes& attributes, mode_t rights) const {
    return permits(attributes, caller_, rights) ? Result<void>() : denied();
  }

  // Checks a file or directory that no longer has this path.
  Result<void> follow(const std::string& path, std::optional<InodeNumber> wanted, mode_t rights) {
    const std::vector<ObjectVersion> versions = XLFS_TRY(lock_.unlocked(
        [&] { return versions_with_shadows(store_, bucket_of(path), object_key_of(path)); }));
    const auto last = std::ranges::find_if(versions, [&](const auto& version) {
      return !version.delete_marker && (!wanted || inode_of(path, &version) == wanted);
    });
    // A directory may never have had a marker. A file is refused, since its permissions are
    // unknown.
    if (last == versions.end()) return path.ends_with('/') ? Result<void>() : denied();
    const InodeNumber inode = inode_of(path, &*last);
    const std::string_view key =
        last == versions.begin() ? "" : value_of(last[-1].system, keys::kMovedTo);
    const std::string moved_to = XLFS_TRY(live_path_of(inode));
    if (!moved_to.empty()) return check(moved_to, inode, rights);
    if (!key.empty()) XLFS_TRY(check(concat(bucket_of(path), '/', key), inode, rights));
    // The file may have come back here before it was deleted, so its last state here counts too.
    const StoredEntry entry = tree_.reader().describe(path, &*last);
    return entry.records_attributes ? require(entry.attributes, rights) : Result<void>();
  }

  // Gives the present path of a file, or "". A rename that has not settled is known only in memory,
  // and one from before versions recorded renames is known only to the index.
  Result<std::string> live_path_of(InodeNumber inode) {
    for (const NodePtr& node : tree_.nodes_of(inode)) {
      if (!node->at && !node->links.empty()) return tree_.path_of(*node, node->links[0]);
    }
    if (index_ == nullptr) return "";
    const auto path = lock_.unlocked([&] { return index_->find(inode); });
    const NodePtr found = path ? XLFS_TRY(tree_.find_path(lock_, *path)) : nullptr;
    return found && found->inode == inode ? *path : "";
  }

  TreeLock& lock_;
  StoreHistory& store_;
  Tree& tree_;
  InodeIndex* const index_;
  const PosixCaller& caller_;
  std::set<std::tuple<std::string, std::optional<InodeNumber>, mode_t>> checked_;
};

}  // namespace

// Every directory above is checked, as the caller may have kept a node open since the last check.
Result<void> check_present_rights(TreeLock& lock, StoreHistory& store, Tree& tree,
                                  InodeIndex* index, const PosixCaller& caller, NodePtr past,
                                  mode_t rights) {
  RightsCheck rights_check(lock, store, tree, index, caller);
  for (; past && !past->stored.empty(); rights = X_OK) {
    XLFS_TRY(rights_check.check(past->stored[0].path, past->present_inode, rights));
    past = past->links.empty() ? nullptr : past->links[0].parent;
  }
  return {};
}

Result<void> check_present_rights(TreeLock& lock, StoreHistory& store, Tree& tree,
                                  InodeIndex* index, const PosixCaller& caller,
                                  const std::string& path, InodeNumber inode) {
  return RightsCheck(lock, store, tree, index, caller).check(path, inode, R_OK);
}

Result<void> check_present_rights(TreeLock& lock, Tree& tree, const PosixCaller& caller,
                                  NodePtr past, mode_t rights) {
  for (; past && !past->stored.empty(); rights = X_OK) {
    const NodePtr live = XLFS_TRY(tree.find_path(lock, past->stored[0].path));
    const bool is_same = live && live->inode == past->present_inode;
    if ((live && !permits(live->attributes, caller, rights)) ||
        (!is_same && past->attributes.uid != caller.uid))
      return denied();
    past = past->links.empty() ? nullptr : past->links[0].parent;
  }
  return {};
}

}  // namespace xlfs
