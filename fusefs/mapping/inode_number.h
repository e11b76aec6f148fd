#pragma once

#include <string_view>

#include "engine/api/object.h"

namespace xlfs {

// The inode number of the object at a store path: the number that `version` records, or else a hash
// of the path and, for a file, the stamp. `version` is null for a directory without a marker.
InodeNumber inode_of(std::string_view path, const ObjectVersion* version);

}  // namespace xlfs
