#pragma once

#include "engine/drive/file_operations.h"

// Sending needs a few small records in the state directory. A file holds room for them, so that a
// disk which is full to its last block can still be drained.
namespace xlfs::remote {

// Makes that file, if it is gone and the disk has ample room.
void keep_reserve(Drive& state);
// As write_file(), but on a full disk it gives the reserve up. A failure leaves no file.
Result<void> write_despite_full_disk(Drive& state, const std::string& path, std::string_view bytes,
                                     Flush flush);

}  // namespace xlfs::remote
