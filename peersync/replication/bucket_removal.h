#pragma once

#include "engine/fence.h"
#include "engine/store/local_store.h"

namespace xlfs {

// Fails for a bucket that MinIO made with object lock, whose retention xlfs cannot yet weigh.
Result<void> check_no_object_lock(const BucketInfo& bucket);

// Removes the versions of a bucket that `doomed` picks, one by one, so that the change log names
// each. Peers are told unless the writer is one. Records and tombstones stay.
Result<void> remove_versions(LocalStore& store, Fence& fence, const std::string& bucket,
                             Writer writer,
                             const std::function<bool(const ObjectVersion&)>& doomed);

}  // namespace xlfs
