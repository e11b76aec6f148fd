#pragma once

#include "engine/api/site_store.h"
#include "engine/meta/marker_history.h"

namespace xlfs {

// What decides whether a snapshot shows a version. It refers to the version's metadata.
struct DatedVersion {
  Timestamp stamp;
  const Metadata* system;
  bool delete_marker;
};

// The snapshots that would change if the version at `index` were removed from its key. `versions`
// are the key's visible ones, newest first, or else the states of a directory marker.
std::vector<const Snapshot*> holders_of(const Snapshots& snapshots, std::string_view bucket,
                                        std::string_view key,
                                        std::span<const DatedVersion> versions, size_t index);
// The snapshots that would change if a directory marker were removed with all its states. Its
// tombstone matters only if there are keys below it, which then keep the directory in being.
std::vector<const Snapshot*> holders_of_marker(const Snapshots& snapshots, std::string_view bucket,
                                               std::string_view key,
                                               std::span<const ObjectVersion> states,
                                               bool has_keys_below);
// Either of the above, for the entry `id` among a key's `entries`, which may include hidden ones.
Result<std::vector<const Snapshot*>> holders_of_entry(StoreHistory& store,
                                                      const Snapshots& snapshots,
                                                      std::string_view bucket, std::string_view key,
                                                      std::span<const ObjectVersion> entries,
                                                      const VersionId& id);

// The check refers to its arguments, which must outlive it.
StateCheck needed_by(const Snapshots& snapshots, std::string_view bucket, std::string_view key);
// The error for a change that this snapshot forbids.
Error held_by(const Snapshot& snapshot, std::string_view what);

}  // namespace xlfs
