#pragma once

#include <string_view>

#include "fusefs/posix/attributes.h"

// The kernel enforces POSIX ACLs, but leaves it to a FUSE daemon to inherit them and to keep them
// in step with the mode. They are xattrs in the kernel's own encoding.
namespace xlfs {

constexpr std::string_view kAccessAcl = "system.posix_acl_access";
constexpr std::string_view kDefaultAcl = "system.posix_acl_default";

bool is_valid_acl(std::string_view value);

// Sets the permission bits from a valid ACL, and keeps the ACL if it says more than they do.
void set_access_acl(Attributes& attributes, std::string_view value);

// chmod: sets the bits in 07777, and the ACL entries that mirror them.
void set_permissions(Attributes& attributes, mode_t mode);

// Gives a new file, whose mode is still the one asked for, what it inherits from its directory: the
// group under setgid, and the default ACL or else the umask.
void inherit(Attributes& child, const Attributes& directory, mode_t umask);

}  // namespace xlfs
