#pragma once

#include "engine/fence.h"
#include "engine/store/local_store.h"

namespace xlfs {

// Removes the versions of a bucket that `doomed` picks, one by one, so that the change log names
// each. Peers are told unless the writer is one. Records and tombstones stay.
Result<void> remove_versions(LocalStore& store, Fence& fence, const std::string& bucket,
                             Writer writer,
                             const std::function<bool(const ObjectVersion&)>& doomed);

}  // namespace xlfs
