#pragma once

#include <functional>

#include "engine/drive/drive_set.h"
#include "engine/parts/shard_files.h"

// Compares the shards on the drives with their checksums, and with bytes that come from elsewhere.
namespace xlfs {

// Is told of each stretch of bytes that was read from the drives. Its error ends the reading.
using ReadObserver = std::function<Result<void>(uint64_t bytes)>;

struct ShardVerdicts {
  DriveMask sound;
  // The drives that gave other bytes than were written. A drive that failed is in neither set.
  DriveMask rotten;
};

// Reads all of a part's file on each of `among`, from the disk itself. The kernel's cache is
// neither used nor filled.
Result<ShardVerdicts> verify_shards(DriveSet& drives, DriveMask among, const ShardFiles& files,
                                    const ReadObserver& on_read);

// What the remains of a block say of bytes that are claimed to be that block.
enum class Evidence {
  // Enough stored checksums or shards match that no other bytes could.
  kConfirms,
  // A shard that is sound differs.
  kContradicts,
  kNone,
};
Evidence weigh_block(DriveSet& drives, const ShardFiles& files, uint64_t block,
                     std::string_view bytes);

}  // namespace xlfs
