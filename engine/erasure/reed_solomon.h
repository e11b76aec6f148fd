#pragma once

#include <optional>

#include "engine/erasure/layout.h"

namespace xlfs {

// MinIO's Reed-Solomon code. All shards of a call are `size` bytes long. Thread-safe.

// Computes `outputs.size()` parity shards, from shard `first` on, from all the data shards.
void encode_parity(const Layout& layout, size_t size, std::span<const char* const> data, int first,
                   std::span<char* const> outputs);

// Gives a block's `block_size` bytes back. `shards` has one item for each shard, empty where it is
// missing, and at least `layout.data` must be there.
std::string decode_block(const Layout& layout, size_t block_size,
                         std::span<const std::string_view> shards);

// Computes any shards from any `layout.data` others. Both spans have one item for each shard: in
// `shards` it is empty where that is missing, and in `outputs` null where it is not wanted.
void compute_shards(const Layout& layout, size_t size, std::span<const std::string_view> shards,
                    std::span<char* const> outputs);

// The data shards of a block. They point into the block, except for those that need padding.
class DataShards {
 public:
  DataShards(const Layout& layout, std::string_view block);
  DataShards(const DataShards&) = delete;
  DataShards& operator=(const DataShards&) = delete;

  size_t size() const { return size_; }
  std::span<const char* const> all() const { return {shards_.data(), count_}; }
  std::string_view operator[](int shard) const { return {shards_[shard], size_}; }

 private:
  size_t size_;
  size_t count_;
  std::string padded_;
  std::array<const char*, kMaxDrives> shards_{};
};

// What the drive at `position` stores of `bytes`: each block's hash and shard.
std::string encode_shard_file(const Layout& layout, int position, std::string_view bytes);
// The inverse. `files` has one item for each position, empty where it is missing. Blocks are
// verified, and nothing is given if one has too few sound shards.
std::optional<std::string> decode_shard_files(const Layout& layout, uint64_t size_bytes,
                                              std::span<const std::string_view> files);

}  // namespace xlfs
