#pragma once

#include <vector>

#include "engine/api/object_store.h"

namespace xlfs::remote {

// Sorts a batch into waves of indexes. The operations of one wave may run at once.
//
// Buckets are made first. A directory without a marker is open to all, so a marker that restricts
// access is put before other keys, and markers are deleted after them. No key is changed before the
// put that continues it under another name. If puts continue each other in a ring, one of them
// loses its kContinuedKey, so that it does not continue the wrong object.
std::vector<std::vector<size_t>> waves_of(std::vector<Operation>& operations);

}  // namespace xlfs::remote
