#pragma once

#include <string_view>

#include "engine/meta/acl_codec.h"
#include "fusefs/mapping/attributes.h"
#include "fusefs/mapping/caller.h"

// The kernel enforces POSIX ACLs, but leaves it to a FUSE daemon to inherit them and to keep them
// in step with the mode.
namespace xlfs {

// Sets the permission bits from a valid ACL, and keeps the ACL only if the bits cannot express it.
void set_access_acl(Attributes& attributes, std::string_view value);

// chmod: sets the bits in 07777, and the ACL entries that mirror them.
void set_permissions(Attributes& attributes, mode_t mode);

// Gives a new file what it inherits from its directory: the group under setgid, and the default ACL
// or else the umask. `child` must still have the mode that its creator asked for.
void inherit(Attributes& child, const Attributes& directory, mode_t umask);

// Whether a caller other than root has all of `rights`, which are R_OK, W_OK and X_OK. If the
// caller's groups cannot be found out, the rights must hold both in and outside each group.
bool permits(const Attributes& attributes, const PosixCaller& caller, mode_t rights);

}  // namespace xlfs
