#include "fusefs/posix/acl.h"

#include <linux/posix_acl.h>

namespace xlfs {
namespace {

// A little-endian version word, then entries of a 16-bit tag, 16 bits of permission and an id.
constexpr std::string_view kHeader("\2\0\0\0", 4);
constexpr size_t kEntryBytes = 8;
constexpr size_t kPermissionOffset = 2;

// Where the permissions of the entry with `tag` are, or 0.
size_t find_permission(std::string_view acl, int tag) {
  for (size_t at = kHeader.size(); at + kEntryBytes <= acl.size(); at += kEntryBytes) {
    if (acl[at] == tag && acl[at + 1] == 0) return at + kPermissionOffset;
  }
  return 0;
}

// Calls `visit` with the permission byte and the shift of each of the mode's three classes.
template <typename Visit>
void for_each_class(std::string& acl, Visit visit) {
  const size_t mask = find_permission(acl, ACL_MASK);
  visit(acl[find_permission(acl, ACL_USER_OBJ)], 6);
  visit(acl[mask != 0 ? mask : find_permission(acl, ACL_GROUP_OBJ)], 3);
  visit(acl[find_permission(acl, ACL_OTHER)], 0);
}

}  // namespace

bool is_valid_acl(std::string_view value) {
  return value.starts_with(kHeader) && (value.size() - kHeader.size()) % kEntryBytes == 0 &&
         find_permission(value, ACL_USER_OBJ) != 0 && find_permission(value, ACL_GROUP_OBJ) != 0 &&
         find_permission(value, ACL_OTHER) != 0;
}

void set_access_acl(Attributes& attributes, std::string_view value) {
  std::string acl(value);
  attributes.mode &= ~0777U;
  for_each_class(acl, [&](char permission, int shift) {
    attributes.mode |= static_cast<mode_t>(permission & 7) << shift;
  });
  if (acl.size() == kHeader.size() + 3 * kEntryBytes) {
    attributes.xattrs.erase(std::string(kAccessAcl));
  } else {
    attributes.xattrs.insert_or_assign(std::string(kAccessAcl), std::move(acl));
  }
}

void set_permissions(Attributes& attributes, mode_t mode) {
  attributes.mode = (attributes.mode & S_IFMT) | (mode & 07777);
  const auto acl = attributes.xattrs.find(kAccessAcl);
  if (acl == attributes.xattrs.end() || !is_valid_acl(acl->second)) return;
  for_each_class(acl->second, [&](char& permission, int shift) {
    permission = static_cast<char>(mode >> shift & 7);
  });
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
  for_each_class(acl, [&](char& permission, int shift) {
    permission = static_cast<char>(permission & (child.mode >> shift & 7));
  });
  set_access_acl(child, acl);
}

}  // namespace xlfs
