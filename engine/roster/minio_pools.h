#pragma once

#include "engine/drive/drive_set.h"

namespace xlfs {

// How many pools MinIO's own list names as in use, or 0 if these drives do not have that list.
// Writes nothing.
Result<size_t> count_minio_pools(DriveSet& drives, DriveMask recognised);

}  // namespace xlfs
