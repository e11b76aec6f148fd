#pragma once

#include "engine/api/fence.h"
#include "engine/store/local_store.h"

namespace xlfs {

// Removes the versions of a bucket that `doomed` picks, one by one, so that the change log names
// each. Peers are told unless the writer is one. Records and tombstones stay.
Result<void> remove_versions(LocalStore& store, Fence& fence, const std::string& bucket,
                             Writer writer, Timestamp now,
                             const std::function<bool(const ObjectVersion&)>& picks);

// Where a peer has removed a bucket and this site's history still covers it, the bucket stays, with
// nothing current in it. This setting marks it, and is shared with no peer.
constexpr std::string_view kRemovedByPeerSetting = "XlfsRemovedByPeerJSON";

// Whether a bucket holds nothing but versions that are kept for this site's history.
Result<bool> holds_only_kept_versions(LocalStore& store, const std::string& bucket);
// Removes the marked buckets whose history has expired since.
void remove_emptied_buckets(LocalStore& store);

}  // namespace xlfs
