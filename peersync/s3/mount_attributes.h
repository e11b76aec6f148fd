#pragma once

#include "peersync/s3/routes.h"

// What the site's mount keeps in a version where S3 does not show it: xattrs and ACLs, a device
// number, and the name behind a hashed key. A client cannot send these, so the site passes them on.
namespace xlfs::s3 {

// Gives `system`, of a new version of the call's key, those that it lacks.
void carry_mount_attributes(const Call& call, std::string_view from_key, const ObjectVersion& from,
                            Metadata& system);

// The same from the object that the call's kContinues header names, if there is one.
Result<void> carry_continued_attributes(Context& context, const Call& call, Metadata& system);

}  // namespace xlfs::s3
