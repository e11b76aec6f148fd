#pragma once

#include <vector>

#include "fusefs/tree/node.h"

namespace xlfs {

// A file up to this size is settled from memory as one part, with its MD5 as the ETag.
constexpr uint64_t kSmallFileBytes = kMiB;

struct ByteRange {
  uint64_t first = 0;
  uint64_t last = 0;
};

// The part that `offset` falls in when a file is divided afresh: 1,000 parts of 16 MiB, then 1,000
// of 32 MiB, and so on. It depends on the offset alone, so growing a file moves no boundary.
ByteRange grid_cell(uint64_t offset);

// The number of the part that grid_cell() gives, counting from 1.
uint32_t grid_number(uint64_t offset);

// How to stage the parts of a file. `like` and the part's number are still to be set.
StageOptions staging_for(InodeNumber inode, bool encrypt);
// The same for an open file. If its bucket is unknown, as after an unlink, it is encrypted if it
// can be.
StageOptions staging_for(const Backing& backing, const Node& node);

// Divides `content` into parts that S3 allows, keeping as many of its present parts as it can.
std::vector<ByteRange> cut_into_parts(const Content& content);

// The part for one of those ranges: a present part, zeros, or a newly staged part.
Result<PartPtr> make_part(StoreWriter& store, const Content& content, ByteRange range,
                          StageOptions options);

}  // namespace xlfs
