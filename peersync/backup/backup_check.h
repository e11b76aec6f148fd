#pragma once

#include <set>

#include "peersync/backup/backup_catalog.h"
#include "peersync/backup/backup_cipher.h"

namespace xlfs::backup {

struct CheckReport {
  uint64_t snapshots = 0;
  uint64_t objects = 0;
  uint64_t bytes = 0;
  uint64_t problems = 0;
  // The objects that are missing or damaged.
  std::set<StoredObject> lost;
};

// Reads every manifest of a backup, and every object that one names, and compares their checksums.
// `cipher` may be null. `progress` is called now and then, but never at once with `on_problem`.
Result<CheckReport> check_backup(Destination& destination, const BackupCatalog& catalog,
                                 const BackupCipher* cipher, const ProblemSink& on_problem,
                                 const std::function<void(const CheckReport&)>& progress);

}  // namespace xlfs::backup
