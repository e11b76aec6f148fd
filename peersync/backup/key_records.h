#pragma once

#include "peersync/backup/backup_cipher.h"

// What a backup holds is never rewritten, so after a rotation of the master key some of it is still
// encrypted with keys that came from earlier ones. The destination therefore holds those keys,
// encrypted with the new master key, which is then enough to restore every snapshot.
namespace xlfs::backup {

// Gives `cipher` with the earlier keys that the destination holds for its master key.
Result<BackupCipher> with_stored_keys(Destination& destination, const BackupCipher& cipher);

// Makes sure that the destination holds `data_keys` for the master key of `cipher`.
Result<void> store_earlier_keys(Destination& destination, const BackupCipher& cipher,
                                const std::vector<std::string>& data_keys);

}  // namespace xlfs::backup
