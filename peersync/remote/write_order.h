#pragma once

#include <vector>

#include "engine/api/object_store.h"

namespace xlfs::remote {

// Sorts a batch into waves, as indexes. Those of one wave may run at once. Buckets are made first.
// A directory without a marker is open to all, so the marker of one that is not comes before the
// other keys, and markers go after them. No key is changed before the put that continues it under
// another name. Where puts continue each other in a ring, one loses its kContinuedKey rather than
// take up the wrong object.
std::vector<std::vector<size_t>> waves_of(std::vector<Operation>& operations);

}  // namespace xlfs::remote
