#pragma once

#include <array>

#include "engine/api/site_store.h"

// A shadow of a key holds versions of it that are stored but can never be current. It is a key of
// its own among the bucket's records, so the real key reads the same to every program, MinIO too.
//
// - Below keys::kStrandedPrefix are those that a promotion left out. They reach every xlfs site.
// - Below keys::kKeptPrefix are those that a peer has removed, and that this site's own history
//   still covers. They stay on this site.
namespace xlfs {

inline constexpr std::array<std::string_view, 2> kShadowPrefixes = {keys::kStrandedPrefix,
                                                                    keys::kKeptPrefix};

bool is_shadow(std::string_view key);
// The key that it is a shadow of, or else itself.
std::string_view real_key_of(std::string_view key);

// The key that holds a version which was found by its id under `key`.
std::string key_holding(std::string_view key, const ObjectVersion& version);

// Stores a copy of a version, or of one state of a directory marker, in a shadow. It shares the
// bytes.
Result<Operation> copy_to_shadow(SiteStore& store, std::string_view prefix,
                                 const std::string& bucket, const std::string& key,
                                 const ObjectVersion& version);

// What a site does about a peer's removal of a version that it holds, where it keeps `history` of
// that bucket. `entries` are those of the key. The last operation is `removal`.
Result<std::vector<Operation>> remove_but_keep(SiteStore& store, RemoveVersion removal,
                                               std::span<const ObjectVersion> entries,
                                               std::optional<std::chrono::nanoseconds> history,
                                               Timestamp now);

// The versions of a key and of its shadows, newest first. Given a moment, only those of the shadows
// that were in this site's tree, and had not been stranded or removed by then.
Result<std::vector<ObjectVersion>> versions_with_shadows(StoreHistory& store,
                                                         std::string_view bucket,
                                                         std::string_view key,
                                                         const Moment* moment = nullptr);

}  // namespace xlfs
