#pragma once

#include <span>
#include <vector>

#include "engine/patch/composed_part.h"

namespace xlfs {

// A file up to this size is always one part, and has its MD5 as the ETag.
constexpr uint64_t kSmallFileBytes = kMiB;

// The part that `offset` falls in when a file is divided afresh: 1,000 parts of 16 MiB, then 1,000
// of 32 MiB, and so on. It depends on the offset alone, so growing a file moves no boundary.
ByteRange grid_cell(uint64_t offset);
// The number of the part that grid_cell() gives, counting from 1.
uint32_t grid_number(uint64_t offset);

enum class PartSizes {
  // Every part but the last has at least kMinPartBytes, as an upload to S3 needs.
  kUploadable,
  // A hole gets parts of its own, in steps of 64 KiB, or in larger ones if that would make too
  // many.
  kAroundHoles,
};

// Divides a file into at most kMaxParts parts, keeping as many of its whole parts as it can.
std::vector<ByteRange> cut_into_parts(std::span<const Slice> slices, PartSizes sizes);
// The parts that an open patch has once it is folded. The ComposedParts are those to be written.
std::vector<PartPtr> folded_parts(const OpenVersion& patched);

}  // namespace xlfs
