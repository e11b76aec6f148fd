#pragma once

#include "engine/api/store_options.h"
#include "engine/drive/drive_set.h"
#include "engine/roster/drive_state.h"

namespace xlfs {

// A drive, and what a first look at it has shown.
struct Sighting {
  std::shared_ptr<Drive> drive;
  // Empty if the drive cannot be read.
  std::optional<Inspection> found;
};

// Which drives make up which sets of a site.
struct SiteMap {
  PoolRecord record;
  // For each set that is not drained, a drive for every position. A drive that cannot tell its own
  // position has one that is left over.
  BySet<std::vector<Sighting>> sets;
  // False if the drives are one set, or are empty, and no more than that is known of them. The
  // record then has no pools, and the set has the drives as they were given.
  bool has_pools = false;
  // The sets whose .minio.sys is gone from every drive, and whose drives were placed by other
  // means.
  std::vector<SetId> lacking_format;
};

std::shared_ptr<Drive> find_drive(const LocalStoreOptions& options, const std::string& name);

// Runs `job` for each of the drives, which need not be of one set, and outlasts those that hang.
// The job is told the drive's index. Gives the failures by index.
std::map<size_t, Error> run_on_each(std::span<const Sighting> drives,
                                    const std::function<Result<void>(Drive&, size_t index)>& job,
                                    const LocalStoreOptions& options);

// Looks at the given drives, and at those that their list of pools names. Locks and writes nothing.
Result<SiteMap> survey_site(const std::vector<std::shared_ptr<Drive>>& given,
                            const LocalStoreOptions& options);

}  // namespace xlfs
