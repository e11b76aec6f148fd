#pragma once

#include "engine/store/local_store.h"

namespace xlfs {

// From `file` if that is not empty, else from XLFS_KMS_SECRET_KEY or MINIO_KMS_SECRET_KEY or the
// file that their _FILE forms name. Absent if there is none.
Result<std::optional<MasterKey>> load_master_key(const std::string& file);

}  // namespace xlfs
