#include "peersync/protocol/checksum.h"

#include <isa-l/crc.h>

#include "engine/base/little_endian.h"
#include "engine/base/text.h"

namespace xlfs {
namespace {

constexpr std::string_view kHeaderPrefix = "x-amz-checksum-";

struct Algorithm {
  std::string_view name;
  // These two are 0 unless the algorithm is a CRC. The polynomial is bit-reversed.
  int bits;
  uint64_t polynomial;
};

// In the order of Checksum::Kind.
constexpr std::array<Algorithm, 5> kAlgorithms = {{{"CRC32", 32, 0xedb88320},
                                                   {"CRC32C", 32, 0x82f63b78},
                                                   {"CRC64NVME", 64, 0x9a6c9329ac4bc9b5},
                                                   {"SHA1", 0, 0},
                                                   {"SHA256", 0, 0}}};

constexpr const Algorithm& algorithm(Checksum::Kind kind) {
  return kAlgorithms[static_cast<size_t>(kind)];
}

constexpr uint64_t times_x(uint64_t value, const Algorithm& crc) {
  return value >> 1 ^ ((value & 1) != 0 ? crc.polynomial : 0);
}

uint64_t multiply(uint64_t a, uint64_t b, const Algorithm& crc) {
  uint64_t product = 0;
  for (int bit = crc.bits - 1; bit >= 0; --bit, b = times_x(b, crc)) {
    if ((a >> bit & 1) != 0) product ^= b;
  }
  return product;
}

// ISA-L gained this polynomial only in 2.31.
uint64_t crc64_nvme(uint64_t crc, std::string_view bytes) {
  // Table N gives what a byte adds when N more follow it, so that eight are taken at once.
  static constexpr auto kTables = [] {
    std::array<std::array<uint64_t, 256>, 8> tables{};
    for (size_t byte = 0; byte < 256; ++byte) {
      uint64_t value = byte;
      for (auto& table : tables) {
        for (int bit = 0; bit < 8; ++bit) {
          value = times_x(value, algorithm(Checksum::Kind::kCrc64Nvme));
        }
        table[byte] = value;
      }
    }
    return tables;
  }();
  crc = ~crc;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    const uint64_t word = crc ^ load_little_endian({bytes.data(), 8});
    crc = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; ++i) crc ^= kTables[7 - i][word >> 8 * i & 0xff];
  }
  for (const unsigned char byte : bytes) crc = kTables[0][(crc ^ byte) & 0xff] ^ crc >> 8;
  return ~crc;
}

}  // namespace

std::optional<Checksum::Kind> Checksum::kind_named(std::string_view name) {
  for (size_t i = 0; i < kAlgorithms.size(); ++i) {
    if (to_lower(name) == to_lower(kAlgorithms[i].name)) return static_cast<Kind>(i);
  }
  return std::nullopt;
}

std::optional<Checksum::Kind> Checksum::kind_of_header(std::string_view header) {
  if (to_lower(header.substr(0, kHeaderPrefix.size())) != kHeaderPrefix) return std::nullopt;
  return kind_named(header.substr(kHeaderPrefix.size()));
}

std::string_view Checksum::name_of(Kind kind) {
  return algorithm(kind).name;
}

std::string Checksum::header_of(Kind kind) {
  return concat(kHeaderPrefix, to_lower(name_of(kind)));
}

Checksum::Checksum(Kind kind) : kind_(kind) {
  if (kind == Kind::kSha1) digest_.emplace(Digest::Kind::kSha1);
  if (kind == Kind::kSha256) digest_.emplace(Digest::Kind::kSha256);
}

void Checksum::update(std::string_view bytes) {
  auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  const auto low = static_cast<uint32_t>(crc_);
  switch (kind_) {
    case Kind::kCrc32:
      crc_ = crc32_gzip_refl(low, data, bytes.size());
      break;
    case Kind::kCrc32c:
      crc_ = ~crc32_iscsi(data, static_cast<int>(bytes.size()), ~low);
      break;
    case Kind::kCrc64Nvme:
      crc_ = crc64_nvme(crc_, bytes);
      break;
    case Kind::kSha1:
    case Kind::kSha256:
      digest_->update(bytes);
      break;
  }
}

bool Checksum::append(std::string_view value, uint64_t size_bytes) {
  if (digest_) return false;
  const Algorithm& crc = algorithm(kind_);
  // Each further byte multiplies the CRC so far by x^8.
  for (uint64_t power = uint64_t{1} << (crc.bits - 9); size_bytes > 0; size_bytes >>= 1) {
    if ((size_bytes & 1) != 0) crc_ = multiply(crc_, power, crc);
    power = multiply(power, power, crc);
  }
  uint64_t added = 0;
  for (const unsigned char byte : value) added = added << 8 | byte;
  crc_ ^= added;
  return true;
}

std::string Checksum::finish() {
  if (digest_) return digest_->finish();
  std::string bytes;
  for (int shift = algorithm(kind_).bits - 8; shift >= 0; shift -= 8) {
    bytes += static_cast<char>(crc_ >> shift);
  }
  return bytes;
}

}  // namespace xlfs
