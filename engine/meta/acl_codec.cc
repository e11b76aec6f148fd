#include "engine/meta/acl_codec.h"

#include <linux/posix_acl.h>

#include <array>

#include "engine/base/little_endian.h"

namespace xlfs {
namespace {

// A little-endian version word, then entries of a 16-bit tag, 16 bits of permission and an id.
constexpr std::string_view kAclHeader("\2\0\0\0", 4);
constexpr size_t kAclEntryBytes = 8;
constexpr size_t kPermissionOffset = 2;

// Where the permissions of the entry with `tag` are, or 0.
size_t find_permission(std::string_view acl, int tag) {
  for (size_t at = kAclHeader.size(); at + kAclEntryBytes <= acl.size(); at += kAclEntryBytes) {
    if (acl[at] == tag && acl[at + 1] == 0) return at + kPermissionOffset;
  }
  return 0;
}

// For owner, group and others: where the permissions are in the ACL, and their shift in a mode.
std::array<std::pair<size_t, int>, 3> classes_of(std::string_view acl) {
  const size_t mask = find_permission(acl, ACL_MASK);
  return {{{find_permission(acl, ACL_USER_OBJ), 6},
           {mask != 0 ? mask : find_permission(acl, ACL_GROUP_OBJ), 3},
           {find_permission(acl, ACL_OTHER), 0}}};
}

}  // namespace

bool is_valid_acl(std::string_view value) {
  return value.starts_with(kAclHeader) &&
         (value.size() - kAclHeader.size()) % kAclEntryBytes == 0 &&
         find_permission(value, ACL_USER_OBJ) != 0 && find_permission(value, ACL_GROUP_OBJ) != 0 &&
         find_permission(value, ACL_OTHER) != 0;
}

bool is_minimal_acl(std::string_view acl) {
  return acl.size() == kAclHeader.size() + 3 * kAclEntryBytes;
}

mode_t mode_of_acl(std::string_view acl) {
  mode_t mode = 0;
  for (const auto& [at, shift] : classes_of(acl)) mode |= static_cast<mode_t>(acl[at] & 7) << shift;
  return mode;
}

void set_mode_of_acl(std::string& acl, mode_t mode) {
  for (const auto& [at, shift] : classes_of(acl)) acl[at] = static_cast<char>(mode >> shift & 7);
}

std::vector<AclEntry> effective_entries(std::string_view acl) {
  const mode_t mask = mode_of_acl(acl) >> 3 & 7;
  std::vector<AclEntry> entries;
  for (size_t at = kAclHeader.size(); at < acl.size(); at += kAclEntryBytes) {
    const uint64_t bits = load_little_endian(acl.substr(at, kAclEntryBytes));
    AclEntry entry{static_cast<unsigned>(bits & 0xffff), static_cast<mode_t>(bits >> 16 & 7),
                   static_cast<uint32_t>(bits >> 32)};
    if (entry.tag != ACL_USER_OBJ && entry.tag != ACL_OTHER) entry.rights &= mask;
    if (entry.tag != ACL_MASK) entries.push_back(entry);
  }
  return entries;
}

// Without the ACL, a named user may get the group's bits, and any named user or group the others'.
mode_t mode_without_acl(std::string_view acl) {
  mode_t mode = mode_of_acl(acl);
  for (const AclEntry& entry : effective_entries(acl)) {
    const mode_t denied = ~entry.rights & 7;
    if (entry.tag == ACL_GROUP_OBJ || entry.tag == ACL_USER) mode &= ~(denied << 3);
    if (entry.tag == ACL_GROUP || entry.tag == ACL_USER) mode &= ~denied;
  }
  return mode;
}

}  // namespace xlfs
