#pragma once

#include <string_view>

#include "engine/api/object.h"

namespace xlfs {

// The inode number of what is stored at `path` ("BUCKET/KEY", with a '/' after a directory): the
// one that `version` records, or else a hash of its identity. `version` is null for a directory
// without a marker.
InodeNumber inode_of(std::string_view path, const ObjectVersion* version);

}  // namespace xlfs
