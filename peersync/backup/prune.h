#pragma once

#include "engine/base/schedule.h"
#include "peersync/backup/backup_catalog.h"

namespace xlfs::backup {

struct PrunePlan {
  std::vector<const FoundManifest*> kept;
  std::vector<const FoundManifest*> dropped;
  // Those of the kept ones that only object lock keeps.
  size_t locked = 0;
};

struct PruneReport {
  uint64_t versions_removed = 0;
  // Versions that no snapshot needs, but that object lock still holds.
  uint64_t versions_locked = 0;
  // Why some chain of manifests was left as it is, or "".
  std::string damage;
};

// Thins each site's snapshots by the schedule. Of those in one slot, the first to be stored stays.
Result<PrunePlan> plan_prune(Destination& destination, const BackupCatalog& catalog,
                             const Schedule& schedule, Timestamp now);

// First gives each snapshot that stays a manifest which does without those that go. Then deletes
// their manifests, and the versions that nothing needs. It leaves the latest version of each file,
// and any key that no manifest names. If it is interrupted, every snapshot that stays is whole. A
// chain with a lost manifest is not thinned, until all of it can go.
Result<PruneReport> prune(Destination& destination, const BackupCatalog& catalog,
                          const PrunePlan& plan, Timestamp now);

}  // namespace xlfs::backup
