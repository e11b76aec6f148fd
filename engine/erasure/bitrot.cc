#include "engine/erasure/bitrot.h"

#include <highwayhash/highwayhash_target.h>
#include <highwayhash/instruction_sets.h>

#include "engine/base/little_endian.h"

namespace xlfs {

ShardHash hash_shard(std::string_view shard) {
  alignas(32) static const highwayhash::HHKey kKey = {0xcd8a238efa34e74b, 0x528596bbe6833e26,
                                                      0x14449fa35d930f04, 0xa036de22139de097};
  alignas(32) highwayhash::HHResult256 words;
  highwayhash::InstructionSets::Run<highwayhash::HighwayHash>(kKey, shard.data(), shard.size(),
                                                              &words);
  ShardHash hash;
  for (size_t i = 0; i < 4; ++i) store_little_endian(hash.data() + 8 * i, words[i], 8);
  return hash;
}

bool is_sound_frame(std::string_view frame, uint64_t shard_bytes) {
  return frame.size() == kHashBytes + shard_bytes &&
         frame.starts_with(view_of(hash_shard(frame.substr(kHashBytes))));
}

bool is_sound_file(std::string_view file, const Layout& layout, uint64_t part_bytes) {
  if (file.size() != layout.file_size(part_bytes)) return false;
  for (uint64_t block = 0; block < layout.block_count(part_bytes); ++block) {
    const uint64_t size = layout.shard_size(layout.block_size(part_bytes, block));
    if (!is_sound_frame(file.substr(layout.file_offset(block), kHashBytes + size), size)) {
      return false;
    }
  }
  return true;
}

}  // namespace xlfs
