#pragma once

#include "engine/roster/survey.h"

// For drives whose .minio.sys has been removed. Every xl.meta says which shard of a version its
// drive has, and that gives the drive's position in its set.

namespace xlfs {

// Works out the sets of drives of which none has a format.json. Each set becomes a pool, since what
// spread the keys over the sets was lost with .minio.sys. Empty if no drive has an object.
Result<std::optional<SiteMap>> map_by_objects(std::span<const Sighting> given,
                                              const LocalStoreOptions& options);

// Gives the sets of SiteMap::lacking_format their format.json again, and marks them as recovered.
Result<void> restore_formats(const SiteMap& map, const LocalStoreOptions& options);

}  // namespace xlfs
