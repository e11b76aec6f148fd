#pragma once

#include "engine/api/object_store.h"
#include "engine/api/store_repair.h"
#include "engine/patch/composed_part.h"

namespace xlfs {

// Parts that have been fetched already, by id. The versions of a key share many of theirs.
using FetchedParts = std::map<PartId, PartPtr>;

// Stands for a part of which nothing is left here. A nil id stands for zeros.
PartPtr lost_part(StoreWriter& store, const PartInfo& info);
// Such parts for all of a version whose own division into parts is not known.
std::vector<PartPtr> lost_parts_of_size(StoreWriter& store, uint64_t size_bytes);

// Whether some of those bytes of the part cannot be read because they are lost.
Result<bool> has_lost_bytes(const Part& part, ByteRange range);

// One version, and what this site has left of its bytes.
struct DamagedVersion {
  const ObjectVersion& version;
  bool is_encrypted = false;
  // They make up the version, and some cannot be read.
  std::vector<PartPtr> parts;
  // Parts that lie outside these bytes of the version may stay damaged.
  ByteRange wanted{0, UINT64_MAX};
};

// Gives parts with the same ids and sizes that can be read and committed. Those that are sound are
// kept, and the others are staged, with the bytes that are lost taken from `copy`.
//
// Fails with kCorrupt if the copy differs from any byte or sound shard that is left nearby, from an
// ETag that is an MD5, or from its own SHA-256. A copy that is not trusted must also be confirmed,
// by one of those digests or by the checksums that are left of each lost block.
Result<std::vector<PartPtr>> fetch_parts(StoreWriter& store, const DamagedVersion& damaged,
                                         const OutsideCopy& copy, FetchedParts& fetched);

}  // namespace xlfs
