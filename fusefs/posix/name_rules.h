#pragma once

#include "fusefs/mapping/caller.h"
#include "fusefs/tree/tree.h"

// What the calls that make, remove and rename names share.
namespace xlfs::name_rules {

template <typename Prepare>
Result<void> retry_until_lock_is_kept(TreeLock& lock, Prepare prepare) {
  for (;;) {
    const uint64_t releases = lock.releases();
    XLFS_TRY(prepare());
    if (lock.releases() == releases) return {};
  }
}

inline Error absent() {
  return Error(ErrorCode::kNotFound, "no such file");
}

inline Error exists() {
  return Error(ErrorCode::kExists, "the name is taken");
}

inline Error across_buckets() {
  return Error(ErrorCode::kCrossDevice, "the names are in different buckets");
}

inline const Node* bucket_above(const Node& directory) {
  const Node* node = &directory;
  while (!node->links.empty() && node->links[0].parent->id != kTopNode) {
    node = node->links[0].parent.get();
  }
  return node;
}

inline gid_t group_for(const PosixCaller& caller, const Node& directory) {
  return (directory.attributes.mode & S_ISGID) != 0 ? directory.attributes.gid : caller.gid;
}

}  // namespace xlfs::name_rules
