#pragma once

#include "engine/drive/drive_set.h"

namespace xlfs {

// Fails if MinIO's list of pools on these drives names other pools that are still in use, since
// each pool then has only some of the objects. Writes nothing.
Result<void> check_only_pool(DriveSet& drives, DriveMask recognised);

}  // namespace xlfs
