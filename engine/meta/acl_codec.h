#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// POSIX ACLs, as xattrs in the kernel's own encoding. All but is_valid_acl() need a valid ACL.
namespace xlfs {

constexpr std::string_view kAccessAcl = "system.posix_acl_access";
constexpr std::string_view kDefaultAcl = "system.posix_acl_default";

bool is_valid_acl(std::string_view value);
// Whether the ACL says no more than a mode does.
bool is_minimal_acl(std::string_view acl);

// The nine permission bits that mirror the ACL. The group's bits are the mask, if there is one.
mode_t mode_of_acl(std::string_view acl);
void set_mode_of_acl(std::string& acl, mode_t mode);
// Permission bits that give nobody more than the ACL does, for a reader that knows only modes.
mode_t mode_without_acl(std::string_view acl);

struct AclEntry {
  // One of ACL_USER_OBJ and the like.
  unsigned tag = 0;
  mode_t rights = 0;
  uint32_t id = 0;
};
// The entries in the order in which they are consulted, with the mask applied where it counts.
std::vector<AclEntry> effective_entries(std::string_view acl);

}  // namespace xlfs
