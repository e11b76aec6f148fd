#pragma once

#include "engine/api/fence.h"
#include "engine/store/local_store.h"

namespace xlfs {

// Removes the chosen versions of a bucket one by one, so that the change log names each. The peers
// are told, unless the writer is itself a peer. Records and directory tombstones stay, and so do
// the versions that a snapshot shows, but none as a current one.
Result<void> remove_versions(LocalStore& store, Fence& fence, const std::string& bucket,
                             Writer writer, Timestamp now,
                             const std::function<bool(const ObjectVersion&)>& picks);

// This setting marks a bucket that a peer has removed, but whose old versions this site's history
// still covers. Such a bucket stays, with nothing current in it. No peer gets the setting.
constexpr std::string_view kRemovedByPeerSetting = "XlfsRemovedByPeerJSON";

// Whether a bucket holds nothing but versions that are kept for this site's history.
Result<bool> holds_only_kept_versions(LocalStore& store, const std::string& bucket);
// Removes the buckets with that setting whose history has expired by now.
void remove_emptied_buckets(LocalStore& store);

}  // namespace xlfs
