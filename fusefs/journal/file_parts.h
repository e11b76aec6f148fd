#pragma once

#include <vector>

#include "engine/api/object_store.h"
#include "engine/patch/part_layout.h"
#include "fusefs/mapping/content.h"
#include "fusefs/tree/backing.h"
#include "fusefs/tree/node.h"

namespace xlfs {

// How to stage the parts of a file. `like` and the part's number are still to be set.
StageOptions staging_for(InodeNumber inode, bool encrypt);
// The same for an open file. If its bucket is unknown, as after an unlink, it is encrypted if it
// can be.
StageOptions staging_for(const Backing& backing, const Node& node);

// Divides `content` into parts, keeping as many of its present parts as it can.
std::vector<ByteRange> cut_into_parts(const Content& content,
                                      PartSizes sizes = PartSizes::kUploadable);
// The part for one of those ranges: a present part, zeros, or a newly staged part.
Result<PartPtr> make_part(StoreWriter& store, const Content& content, ByteRange range,
                          StageOptions options);

// Writes the bytes of `extents` one after the other to a staged part that is only fit to be read
// back.
Result<PartPtr> stage_packed(StoreWriter& store, const std::vector<Extent>& extents,
                             StageOptions options);

}  // namespace xlfs
