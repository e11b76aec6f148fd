#pragma once

#include <string>
#include <vector>

#include "engine/base/result.h"

namespace xlfs {

// Fails if a MinIO server that this process can see is serving any of these drives. MinIO takes no
// lock on them, so this goes by the command line and environment of each process.
Result<void> check_no_minio_serves(const std::vector<std::string>& drives);

}  // namespace xlfs
