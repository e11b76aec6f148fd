#pragma once

#include <string>
#include <vector>

#include "engine/drive/drive.h"
#include "engine/erasure/layout.h"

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
