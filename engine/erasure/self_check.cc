#include "engine/erasure/self_check.h"

#include <random>

#include "engine/erasure/reed_solomon.h"

namespace xlfs {
namespace {

// Long enough for the widest vector instructions, with some bytes left over.
constexpr size_t kSampleBytes = 133;

// Arithmetic in GF(256), the slow way and without the library.
unsigned times(unsigned a, unsigned b) {
  unsigned product = 0;
  for (; b != 0; b >>= 1, a = (a << 1) ^ ((a & 0x80) != 0 ? 0x11d : 0)) {
    if ((b & 1) != 0) product ^= a;
  }
  return product;
}

unsigned quotient(unsigned dividend, unsigned divisor) {
  unsigned found = 0;
  while (times(found, divisor) != dividend) ++found;
  return found;
}

// Shard N is the value at N of the polynomial that has the data shards as its values at 0, 1, ...
std::string known_shard(std::span<const char* const> data, unsigned number) {
  std::string shard(kSampleBytes, '\0');
  for (unsigned own = 0; own < data.size(); ++own) {
    unsigned above = 1;
    unsigned below = 1;
    for (unsigned other = 0; other < data.size(); ++other) {
      if (other == own) continue;
      above = times(above, number ^ other);
      below = times(below, own ^ other);
    }
    const unsigned weight = quotient(above, below);
    for (size_t i = 0; i < kSampleBytes; ++i) {
      shard[i] = static_cast<char>(shard[i] ^ times(static_cast<uint8_t>(data[own][i]), weight));
    }
  }
  return shard;
}

// `known` has all shards of the block, and maybe more.
bool gives_known_answers(const Layout& layout, std::string_view block,
                         const std::vector<std::string>& known) {
  const DataShards data(layout, block);
  // ISA-L has a routine for each number of outputs, and each `first` uses other rows of the matrix.
  for (int first = layout.data; first < layout.drives(); ++first) {
    std::vector<std::string> made(layout.drives() - first, std::string(kSampleBytes, '\0'));
    std::vector<char*> outputs;
    outputs.reserve(made.size());
    for (std::string& shard : made) outputs.push_back(shard.data());
    encode_parity(layout, kSampleBytes, data.all(), first, outputs);
    if (!std::equal(made.begin(), made.end(), known.begin() + first)) return false;
  }
  std::vector<std::string_view> left(known.begin(), known.begin() + layout.drives());
  std::fill_n(left.begin(), layout.parity, std::string_view());
  return decode_block(layout, block.size(), left) == block;
}

Result<void> check_every_layout() {
  std::minstd_rand random(kSampleBytes);
  std::string block;
  for (int data = 1; data < kMaxDrives; ++data) {
    while (block.size() < data * kSampleBytes) block += static_cast<char>(random());
    const DataShards shards(Layout::rotated(data, 0, 0), block);
    const int most_parity = std::min(data, kMaxDrives - data);
    std::vector<std::string> known(data + most_parity);
    for (unsigned number = 0; number < known.size(); ++number) {
      known[number] = known_shard(shards.all(), number);
    }
    for (int parity = 1; parity <= most_parity; ++parity) {
      if (gives_known_answers(Layout::rotated(data + parity, parity, 0), block, known)) continue;
      return Error(ErrorCode::kUnsupported, "the ISA-L library computes wrong parity for ", data,
                   '+', parity,
                   " on this processor, so the drives are left untouched; install another ",
                   "version of libisal");
    }
  }
  return {};
}

}  // namespace

Result<void> check_erasure_code() {
  static const Result<void> kOutcome = check_every_layout();
  return kOutcome;
}

}  // namespace xlfs
