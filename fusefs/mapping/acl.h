#pragma once

#include <string_view>

#include "engine/meta/acl_codec.h"
#include "fusefs/mapping/attributes.h"
#include "fusefs/mapping/caller.h"

// The kernel enforces POSIX ACLs, but leaves it to a FUSE daemon to inherit them and to keep them
// in step with the mode.
namespace xlfs {

// Sets the permission bits from a valid ACL, and keeps the ACL if it says more than they do.
void set_access_acl(Attributes& attributes, std::string_view value);

// chmod: sets the bits in 07777, and the ACL entries that mirror them.
void set_permissions(Attributes& attributes, mode_t mode);

// Gives a new file, whose mode is still the one asked for, what it inherits from its directory: the
// group under setgid, and the default ACL or else the umask.
void inherit(Attributes& child, const Attributes& directory, mode_t umask);

// Whether a caller other than root has all of `rights`, which are R_OK, W_OK and X_OK. Where that
// depends on groups that cannot be found out, it must hold either way.
bool permits(const Attributes& attributes, const PosixCaller& caller, mode_t rights);

}  // namespace xlfs
