#include "engine/parts/s2_format.h"

#include <isa-l/crc.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "engine/base/codec.h"
#include "engine/base/little_endian.h"

namespace xlfs::s2 {
namespace {

// A chunk starts with its type and three bytes of length. A block follows its checksum.
constexpr size_t kTypeAndLengthBytes = 4;
constexpr size_t kChecksumBytes = 4;
constexpr size_t kBlockStart = kTypeAndLengthBytes + kChecksumBytes;
constexpr uint8_t kCompressedChunk = 0x00;
constexpr uint8_t kVerbatimChunk = 0x01;
constexpr uint8_t kFirstSkippableChunk = 0x80;
constexpr uint8_t kIdentifierChunk = 0xff;
constexpr uint32_t kChecksumMask = 0xa282ead8;
constexpr uint64_t kMaxIndexEntries = 65536;

// Expands the elements of a compressed block. Each element is either a literal, or a copy of bytes
// that have been produced already. The low two bits of its first byte, the tag, say which.
class BlockExpander {
 public:
  BlockExpander(std::string_view elements, std::span<char> out) : rest_(elements), out_(out) {}

  bool run() {
    while (!rest_.empty()) {
      const uint64_t tag = take(1);
      if (!expand(tag & 3, tag >> 2) || is_cut_short_) return false;
    }
    return done_ == out_.size();
  }

 private:
  enum Kind : uint64_t { kLiteral, kNearCopy, kCopy, kFarCopy };

  uint64_t take(size_t count) {
    const std::string_view bytes = rest_.substr(0, count);
    is_cut_short_ = is_cut_short_ || bytes.size() < count;
    rest_.remove_prefix(bytes.size());
    return load_little_endian(bytes);
  }

  // `field` is the upper six bits of the tag.
  bool expand(uint64_t kind, uint64_t field) {
    // From this value on, the field only says how many bytes the length of a literal takes.
    constexpr uint64_t kLongLiteral = 60;
    if (kind == kLiteral)
      return add_literal(1 + (field < kLongLiteral ? field : take(field - kLongLiteral + 1)));
    if (kind != kNearCopy) {
      distance_ = take(kind == kCopy ? 2 : 4);
      return add_copy(field + 1);
    }
    // S2 adds this to Snappy: a distance of 0 repeats that of the last copy.
    const uint64_t distance = (field >> 3) << 8 | take(1);
    if (distance == 0) return add_copy(repeat_length(field & 7));
    distance_ = distance;
    return add_copy(4 + (field & 7));
  }

  uint64_t repeat_length(uint64_t code) {
    constexpr std::array<uint64_t, 8> kLeast = {4, 5, 6, 7, 8, 8, 260, 65540};
    return kLeast[code] + (code > 4 ? take(code - 4) : 0);
  }

  bool add_literal(uint64_t length) {
    if (length > rest_.size() || length > out_.size() - done_) return false;
    done_ += rest_.copy(out_.data() + done_, length);
    rest_.remove_prefix(length);
    return true;
  }

  // A copy that is longer than its distance repeats a pattern, so each round can copy twice as much
  // as the one before.
  bool add_copy(uint64_t length) {
    if (distance_ == 0 || distance_ > done_ || length > out_.size() - done_) return false;
    const size_t from = done_ - distance_;
    for (const size_t end = done_ + length; done_ < end;) {
      const size_t count = std::min(end - done_, done_ - from);
      std::memcpy(out_.data() + done_, out_.data() + from, count);
      done_ += count;
    }
    return true;
  }

  std::string_view rest_;
  const std::span<char> out_;
  size_t done_ = 0;
  uint64_t distance_ = 0;
  bool is_cut_short_ = false;
};

// Takes the plain size off the start of a compressed block.
std::optional<uint64_t> take_block_size(std::string_view& block) {
  const std::string_view head = block.substr(0, kChunkHeadBytes - kBlockStart);
  Decoder in(head);
  const uint64_t size = in.number();
  if (!in.ok()) return std::nullopt;
  const auto is_last = [](char byte) { return static_cast<uint8_t>(byte) < 0x80; };
  block.remove_prefix(1 + (std::ranges::find_if(head, is_last) - head.begin()));
  return size;
}

}  // namespace

uint32_t checksum_of(std::string_view plain) {
  // ISA-L only reads the bytes, and leaves the last inversion of CRC-32C to its caller.
  auto* const bytes = reinterpret_cast<unsigned char*>(const_cast<char*>(plain.data()));
  const uint32_t crc = ~crc32_iscsi(bytes, static_cast<int>(plain.size()), UINT32_MAX);
  return std::rotr(crc, 15) + kChecksumMask;
}

std::optional<ChunkSize> measure_chunk(std::string_view head) {
  if (head.size() < kTypeAndLengthBytes) return std::nullopt;
  const auto type = static_cast<uint8_t>(head[0]);
  const uint64_t stored_bytes = kTypeAndLengthBytes + load_little_endian(head.substr(1, 3));
  head = head.substr(0, stored_bytes);
  if (type == kIdentifierChunk) {
    const std::string_view name = head.substr(kTypeAndLengthBytes);
    if (name != "S2sTwO" && name != "sNaPpY") return std::nullopt;
  }
  if (type >= kFirstSkippableChunk) return ChunkSize{0, stored_bytes};
  if (type > kVerbatimChunk || head.size() < kBlockStart) return std::nullopt;
  head.remove_prefix(kBlockStart);
  const std::optional<uint64_t> plain_bytes =
      type == kCompressedChunk ? take_block_size(head) : stored_bytes - kBlockStart;
  if (!plain_bytes || *plain_bytes > kMaxBlockBytes) return std::nullopt;
  return ChunkSize{*plain_bytes, stored_bytes};
}

bool decode_chunk(std::string_view chunk, std::span<char> out) {
  const std::optional<ChunkSize> size = measure_chunk(chunk);
  if (!size || out.empty() || size->plain_bytes != out.size() || size->stored_bytes != chunk.size())
    return false;
  std::string_view block = chunk.substr(kBlockStart);
  if (chunk[0] == kVerbatimChunk) {
    block.copy(out.data(), out.size());
  } else if (!take_block_size(block) || !BlockExpander(block, out).run()) {
    return false;
  }
  return checksum_of({out.data(), out.size()}) ==
         load_little_endian(chunk.substr(kTypeAndLengthBytes, kChecksumBytes));
}

// Each offset is stored as its difference from a guess. The first of each list is guessed to be 0.
std::vector<Position> parse_index(std::string_view index, Position end) {
  Decoder in(index);
  // No sound field is near this limit, and below it no sum here can overflow.
  const auto next = [&in] {
    constexpr int64_t kLimit = int64_t{1} << 44;
    const int64_t value = in.signed_number();
    if (value > kLimit || value < -kLimit) in.fail();
    return in.ok() ? value : 0;
  };
  const int64_t plain_total = next();
  // This is -1 if the stream was padded.
  const int64_t stored_total = next();
  const int64_t usual_block_bytes = next();
  const auto count = static_cast<uint64_t>(next());
  const bool lists_plain_offsets = in.up_to(1) == 1;
  if (!in.ok() || static_cast<uint64_t>(plain_total) != end.plain || count > kMaxIndexEntries ||
      count > index.size() ||
      (stored_total != -1 && static_cast<uint64_t>(stored_total) != end.stored)) {
    return {};
  }

  std::vector<Position> positions(count);
  int64_t offset = 0;
  for (size_t i = 0; i < count; ++i) {
    offset += (i > 0 ? usual_block_bytes : 0) + (lists_plain_offsets ? next() : 0);
    positions[i].plain = static_cast<uint64_t>(offset);
    if (positions[i].plain > end.plain) return {};
  }
  offset = 0;
  int64_t guess = usual_block_bytes / 2;
  for (size_t i = 0; i < count; ++i) {
    const int64_t miss = next();
    offset += (i > 0 ? guess : 0) + miss;
    if (i > 0) guess += miss / 2;
    positions[i].stored = static_cast<uint64_t>(offset);
    if (positions[i].stored > end.stored) return {};
  }
  const auto is_out_of_order = [](const Position& a, const Position& b) {
    return a.plain >= b.plain || a.stored >= b.stored;
  };
  if (!in.ok() || !in.at_end() ||
      std::ranges::adjacent_find(positions, is_out_of_order) != positions.end()) {
    return {};
  }
  return positions;
}

}  // namespace xlfs::s2
