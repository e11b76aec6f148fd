#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

// Decodes S2, the format in which MinIO compresses each part of an object. It extends Snappy, whose
// streams are read too.
//
// A stream is a run of *chunks*. Each has a type and a length, and most hold one *block* of plain
// bytes with their checksum. No block refers to another, so reading may start at any chunk.
namespace xlfs::s2 {

constexpr uint64_t kMaxBlockBytes = uint64_t{4} << 20;
// This many bytes from the start of a chunk are enough to measure it.
constexpr size_t kChunkHeadBytes = 13;

// A place between two chunks, as an offset in the plain bytes and in the stream.
struct Position {
  uint64_t plain = 0;
  uint64_t stored = 0;

  friend bool operator==(const Position&, const Position&) = default;
};

struct ChunkSize {
  // 0 for a chunk that has no block, such as padding.
  uint64_t plain_bytes = 0;
  uint64_t stored_bytes = 0;
};

// `head` starts with the chunk, and has kChunkHeadBytes unless the stream ends sooner. Empty if
// that is no chunk.
std::optional<ChunkSize> measure_chunk(std::string_view head);
// Fills `out` with the block of a whole chunk. False unless the block has exactly that size and its
// checksum is right.
bool decode_chunk(std::string_view chunk, std::span<char> out);
// The checksum of a block, as its chunk has it.
uint32_t checksum_of(std::string_view plain);

// The positions that an index lists, in order. MinIO stores an index without the header and trailer
// that it would have inside a stream. Empty unless the index fits a stream that ends at `end`.
std::vector<Position> parse_index(std::string_view index, Position end);

}  // namespace xlfs::s2
