#pragma once

#include "peersync/s3/routes.h"

// What the site's mount keeps in a version where S3 does not show it: xattrs and ACLs, a device
// number, and the name behind a hashed key. A client cannot send these, so the site passes them on.
namespace xlfs::s3 {

// Copies these attributes from `from` to the `system` metadata of a new version, if it lacks them.
void carry_mount_attributes(const Call& call, std::string_view from_key, const ObjectVersion& from,
                            Metadata& system);

// The same from the object that the call's kContinues header names, if there is one.
Result<void> carry_continued_attributes(Context& context, const Call& call, Metadata& system);

// A version that replaces a file keeps its owner and permissions, unless it states its own. Call it
// with the key's lease held.
Result<void> keep_access_of_replaced(Context& context, const Call& call, PutVersion& put);

// A setuid or setgid program, a file capability or a device gives power over each host that it is
// copied to, so only an administrator may make one.
Result<void> authorize_privileges(const Call& call, const Metadata& user, const Metadata& system);

}  // namespace xlfs::s3
