#include "fusefs/mapping/acl.h"

#include <linux/posix_acl.h>
#include <sys/stat.h>

namespace xlfs {

void set_access_acl(Attributes& attributes, std::string_view value) {
  attributes.mode = (attributes.mode & ~0777U) | mode_of_acl(value);
  if (is_minimal_acl(value)) {
    attributes.xattrs.erase(std::string(kAccessAcl));
  } else {
    set_value(attributes.xattrs, kAccessAcl, value);
  }
}

void set_permissions(Attributes& attributes, mode_t mode) {
  attributes.mode = (attributes.mode & S_IFMT) | (mode & 07777);
  const auto acl = attributes.xattrs.find(kAccessAcl);
  if (acl != attributes.xattrs.end() && is_valid_acl(acl->second))
    set_mode_of_acl(acl->second, mode);
}

void inherit(Attributes& child, const Attributes& directory, mode_t umask) {
  if ((directory.mode & S_ISGID) != 0) {
    child.gid = directory.gid;
    if (S_ISDIR(child.mode)) child.mode |= S_ISGID;
  }
  if (S_ISLNK(child.mode)) return;
  std::string acl(value_of(directory.xattrs, kDefaultAcl));
  if (!is_valid_acl(acl)) {
    child.mode &= ~(umask & 0777);
    return;
  }
  if (S_ISDIR(child.mode)) child.xattrs.emplace(kDefaultAcl, acl);
  set_mode_of_acl(acl, mode_of_acl(acl) & child.mode);
  set_access_acl(child, acl);
}

bool permits(const Attributes& attributes, const PosixCaller& caller, mode_t rights) {
  const mode_t mode = attributes.mode;
  if (caller.uid == attributes.uid) return (mode >> 6 & rights) == rights;
  const std::string_view acl = value_of(attributes.xattrs, kAccessAcl);
  const std::vector<AclEntry> entries = is_valid_acl(acl)
                                            ? effective_entries(acl)
                                            : std::vector<AclEntry>{{ACL_GROUP_OBJ, mode >> 3 & 7}};
  bool may_be_in_a_group = false;
  for (const AclEntry& entry : entries) {
    const bool suffices = (entry.rights & rights) == rights;
    if (entry.tag == ACL_USER && entry.id == caller.uid) return suffices;
    if (entry.tag != ACL_GROUP_OBJ && entry.tag != ACL_GROUP) continue;
    // The group and all others both have the rights, so the slow check of groups is needless.
    if (suffices && entries.size() == 1 && (mode & rights) == rights) return true;
    const auto is_member = caller.is_in_group(entry.tag == ACL_GROUP ? entry.id : attributes.gid);
    if (suffices && is_member == true) return true;
    may_be_in_a_group = may_be_in_a_group || (!suffices && is_member != false);
  }
  return !may_be_in_a_group && (mode & rights) == rights;
}

}  // namespace xlfs
