#pragma once

#include "engine/erasure/layout.h"

namespace xlfs {

using ShardHash = std::array<char, kHashBytes>;

// HighwayHash-256 under MinIO's key.
ShardHash hash_shard(std::string_view shard);

inline std::string_view view_of(const ShardHash& hash) {
  return {hash.data(), hash.size()};
}

// Whether `frame` is a hash followed by a shard of `shard_bytes` bytes that matches it.
bool is_sound_frame(std::string_view frame, uint64_t shard_bytes);
// Whether `file` is one drive's whole and undamaged share of a part.
bool is_sound_file(std::string_view file, const Layout& layout, uint64_t part_bytes);

}  // namespace xlfs
