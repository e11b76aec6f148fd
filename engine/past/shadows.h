#pragma once

#include <array>

#include "engine/api/site_store.h"

// A shadow of a key holds versions of that key that are stored but can never be current. The shadow
// is a separate key among the bucket's records, so the real key reads the same to every program,
// MinIO included.
//
// - keys::kStrandedPrefix has the versions that a promotion left out. They reach every xlfs site.
// - keys::kKeptPrefix has the versions that a peer has removed, but that this site's own history
//   or one of its snapshots still covers. They stay on this site.
namespace xlfs {

inline constexpr std::array<std::string_view, 2> kShadowPrefixes = {keys::kStrandedPrefix,
                                                                    keys::kKeptPrefix};

bool is_shadow(std::string_view key);
// For a shadow, the key that it belongs to. Any other key is given back as it is.
std::string_view real_key_of(std::string_view key);

// Where a version that was found by its id under `key` is really stored: in `key` or in a shadow.
std::string key_holding(std::string_view key, const ObjectVersion& version);

// The operation that copies a version, or one state of a directory marker, to the shadow below
// `prefix`. The copy shares the version's bytes.
Result<Operation> copy_to_shadow(SiteStore& store, std::string_view prefix,
                                 const std::string& bucket, const std::string& key,
                                 const ObjectVersion& version);

// The operations that carry out a peer's or a promotion's `removal` of a version. If this site's
// `history` still covers the version, or a snapshot shows it, they first copy it to the key's kept
// shadow. `entries` are the key's entries. The last operation is the one that removes it.
Result<std::vector<Operation>> remove_but_keep(SiteStore& store, RemoveVersion removal,
                                               std::span<const ObjectVersion> entries,
                                               std::optional<std::chrono::nanoseconds> history,
                                               Timestamp now);

// The versions of a key and of its shadows, newest first. Given a moment, a version in a shadow is
// included only if it was in this site's tree, and had not been stranded or removed by then.
// For a snapshot that has been deleted, the error is kStale.
Result<std::vector<ObjectVersion>> versions_with_shadows(StoreHistory& store,
                                                         std::string_view bucket,
                                                         std::string_view key,
                                                         const Moment* moment = nullptr);

// Sets Snapshot::is_detached on the whole snapshots that `picks` chooses.
Result<void> detach_snapshots(SiteStore& store, const std::function<bool(const Snapshot&)>& picks);

// The snapshot as it is now. Fails with kStale if it has been deleted.
Result<std::shared_ptr<const Snapshot>> still_whole(StoreHistory& store, const Snapshot& snapshot);

}  // namespace xlfs
