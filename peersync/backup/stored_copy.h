#pragma once

#include "engine/api/store_repair.h"
#include "peersync/backup/backup_cipher.h"

namespace xlfs::backup {

// Finds the object that has the bytes of `version` among those that were stored for the file at
// `path`, which is "BUCKET/KEY". It reads no manifest, since each object names its content and its
// digest. The cipher may be null, and otherwise must outlive the copy, whose `place` is left empty.
Result<std::optional<OutsideCopy>> find_stored_copy(const std::shared_ptr<Destination>& destination,
                                                    const BackupCipher* cipher,
                                                    const std::string& path,
                                                    const ObjectVersion& version);

}  // namespace xlfs::backup
