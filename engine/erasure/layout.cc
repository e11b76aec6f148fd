#include "engine/erasure/layout.h"

#include <isa-l/crc.h>

#include <algorithm>

namespace xlfs {

Layout Layout::rotated(int drives, int parity, uint32_t rotation) {
  Layout layout{drives - parity, parity};
  for (int position = 0; position < drives; ++position) {
    layout.shard_at[position] = static_cast<uint8_t>((rotation % drives + position + 1) % drives);
  }
  return layout;
}

Layout Layout::for_path(int drives, int parity, std::string_view path) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(path.data());
  return rotated(drives, parity, crc32_gzip_refl(0, bytes, path.size()));
}

bool Layout::is_valid() const {
  constexpr uint64_t kSmallestBlock = 4 * kKiB;
  constexpr uint64_t kLargestBlock = 16 * kMiB;
  if (data < 1 || data > kMaxDrives || parity < 0 || parity > kMaxDrives - data) return false;
  if (block_bytes < kSmallestBlock || block_bytes > kLargestBlock) return false;
  DriveMask seen;
  for (int position = 0; position < drives(); ++position) {
    if (shard_at[position] >= drives()) return false;
    seen.add(shard_at[position]);
  }
  return seen == DriveMask::all(drives());
}

int Layout::position_of(int shard) const {
  return static_cast<int>(std::ranges::find(shard_at, shard) - shard_at.begin());
}

void Layout::encode(Encoder& out) const {
  out.number(data).number(block_bytes);
  out.bytes(std::string(shard_at.begin(), shard_at.begin() + drives()));
}

Layout Layout::decode(Decoder& in) {
  Layout layout;
  layout.data = static_cast<int>(std::min<uint64_t>(in.number(), kMaxDrives + 1));
  layout.block_bytes = in.number();
  const std::string_view shards = in.bytes().substr(0, kMaxDrives);
  std::copy(shards.begin(), shards.end(), layout.shard_at.begin());
  layout.parity = static_cast<int>(shards.size()) - layout.data;
  if (!layout.is_valid()) in.fail();
  return layout;
}

}  // namespace xlfs
