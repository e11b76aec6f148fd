#pragma once

#include "engine/base/digest.h"
#include "peersync/backup/backup_cipher.h"

namespace xlfs::backup {

// Downloads the bytes of a file from the block at `offset` on, and gives them to `sink` in clear.
// `digest` must have been fed all bytes before the offset. Fails with kCorrupt unless the whole is
// what `details` says, but may have given bytes by then. `cipher` may be null unless it is sealed.
Result<void> fetch_file(Destination& destination, const BackupCipher* cipher, const Record& record,
                        const Details& details, uint64_t offset, Digest digest,
                        const http::Sink& sink);

}  // namespace xlfs::backup
