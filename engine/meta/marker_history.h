#pragma once

#include <functional>

#include "engine/meta/xl_meta.h"

// A directory marker is always the null version, so its past is kept in its own metadata.
namespace xlfs {

// When anything but the three times last changed, in Unix nanoseconds. It reaches xlfs peers.
constexpr std::string_view kAttributesStampKey = "x-minio-internal-xlfs-attributes-stamp";

// The marker's earlier states, newest first. Empty if its history is damaged.
std::vector<ObjectVersion> earlier_states(const StoredVersion& marker);
// Says whether a snapshot needs the state at that index of a marker's states, newest first.
using StateCheck = std::function<bool(std::span<const ObjectVersion>, size_t index)>;

// The earlier states that were replaced after `time`, or are needed. A tombstone always keeps its
// last live state, which its directory shows if something below it lives on.
std::vector<ObjectVersion> states_since(const StoredVersion& marker, Timestamp time,
                                        const StateCheck& is_needed);
void set_earlier_states(StoredVersion& marker, std::span<const ObjectVersion> states);

// Makes `previous` the newest of `next`'s earlier states. Of states that differ from the one
// before only in their times, just the latest few are kept, and those that are needed.
void inherit_history(const StoredVersion& previous, StoredVersion& next,
                     const StateCheck& is_needed);

// Whether the last promotion that judged this state left it out.
bool is_stranded_state(const ObjectVersion& state);

// Sets the attributes stamp of a marker written here. `previous` may be null.
void stamp_attributes(const StoredVersion* previous, StoredVersion& next);

// Merges two live markers: the times come from the later write, and the other attributes from the
// marker that changed them last. Empty if the result would be `local`.
std::optional<StoredVersion> merge_markers(const StoredVersion& local,
                                           const StoredVersion& replica);

}  // namespace xlfs
