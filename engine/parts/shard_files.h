#pragma once

#include <string>
#include <vector>

#include "engine/drive/drive.h"
#include "engine/erasure/bitrot.h"

namespace xlfs {

// The files that hold one part.
struct ShardFiles {
  Layout layout;
  uint64_t size_bytes = 0;
  // The paths where a drive may have the file, in the order to try them. A file only ever moves
  // along this list, so a reader cannot miss it. The first path is never reused for other bytes.
  std::vector<std::string> paths;
  // The object to heal if a shard is bad. Empty for a staged part.
  std::string object_path;
  // The first path and the size of the part that follows in its version, if that is in files.
  std::string next_path;
  uint64_t next_size_bytes = 0;
};

// The memory for a direct read or write of one shard: with its hash, and with both ends aligned.
constexpr uint64_t stride_of(uint64_t shard_bytes) {
  return align_for_direct(kHashBytes + shard_bytes) + kDirectAlignment;
}

// Reads the frame at `offset` from the disk itself into such a stride, and verifies it. The frame
// starts as far into the stride as it does into its page of the file.
inline Result<void> read_frame_direct(Drive& drive, const std::string& path, uint64_t offset,
                                      uint64_t shard_bytes, char* stride) {
  const uint64_t lead = offset % kDirectAlignment;
  const uint64_t wanted = lead + kHashBytes + shard_bytes;
  const size_t count =
      XLFS_TRY(drive.read_direct(path, offset - lead, {stride, align_for_direct(wanted)}));
  if (count >= wanted && is_sound_frame({stride + lead, kHashBytes + shard_bytes}, shard_bytes))
    return {};
  return Error(ErrorCode::kCorrupt, "bad shard");
}

// Runs `action` on each of the paths in turn, until it finds one that is there.
template <typename Action>
auto at_any_path(const std::vector<std::string>& paths, const Action& action) {
  auto result = action(paths.front());
  for (size_t i = 1; i < paths.size(); ++i) {
    if (!result.is(ErrorCode::kNotFound, ErrorCode::kNotDirectory)) break;
    result = action(paths[i]);
  }
  return result;
}

}  // namespace xlfs
