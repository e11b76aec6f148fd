#pragma once

#include <array>

#include "engine/api/object.h"
#include "engine/base/codec.h"
#include "engine/drive/drive_mask.h"

namespace xlfs {

constexpr size_t kHashBytes = 32;

// How the parts of one version are split into shards and spread over the drives.
//
// A part is split into blocks, and each block into `data` shards of equal size, from which `parity`
// more are computed (reed_solomon.h). Any `data` of the shards give the block back. Each drive
// holds the same shard of every block, in one file per part. In that file each shard follows its
// hash (bitrot.h), and the two together are a *frame*. All of this is exactly as in MinIO.
struct Layout {
  int data = 0;
  int parity = 0;
  uint64_t block_bytes = kBlockBytes;
  // The shard, from 0, that each drive position holds. Data shards come first.
  std::array<uint8_t, kMaxDrives> shard_at{};

  // Position 0 gets the shard after `rotation`, and so on round the set.
  static Layout rotated(int drives, int parity, uint32_t rotation);
  // MinIO's choice for the object whose directory is `path`.
  static Layout for_path(int drives, int parity, std::string_view path);

  bool is_valid() const;
  int drives() const { return data + parity; }
  int position_of(int shard) const;
  DriveMask positions_of(DriveMask shards) const {
    return DriveMask::all(drives()).where(
        [&](int position) { return shards.has(shard_at[position]); });
  }
  DriveMask shards_at(DriveMask positions) const {
    DriveMask shards;
    for (const int position : positions& DriveMask::all(drives())) shards.add(shard_at[position]);
    return shards;
  }

  uint64_t block_count(uint64_t part_bytes) const {
    return (part_bytes + block_bytes - 1) / block_bytes;
  }
  uint64_t block_size(uint64_t part_bytes, uint64_t block) const {
    return std::min(block_bytes, part_bytes - block * block_bytes);
  }
  uint64_t shard_size(uint64_t block_size) const { return (block_size + data - 1) / data; }
  // Where a block's hash, and then its shard, lie in a part file.
  uint64_t file_offset(uint64_t block) const {
    return block * (kHashBytes + shard_size(block_bytes));
  }
  uint64_t file_size(uint64_t part_bytes) const {
    const uint64_t rest = part_bytes % block_bytes;
    return file_offset(part_bytes / block_bytes) + (rest == 0 ? 0 : kHashBytes + shard_size(rest));
  }

  void encode(Encoder& out) const;
  // Calls in.fail() unless the layout is valid.
  static Layout decode(Decoder& in);

  friend bool operator==(const Layout&, const Layout&) = default;
};

}  // namespace xlfs
