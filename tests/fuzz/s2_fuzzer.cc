#include "engine/parts/compressed_part.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/support/engine/s2_writer.h"

namespace xlfs {
namespace {

using namespace std::string_literals;

// A stream of a few bytes can stand for gigabytes, which would only slow the search down.
constexpr uint64_t kMaxPlainBytes = 256 * kKiB;

// Random checksums are never right, so the chunk is given that of what it expands to.
std::string with_right_checksum(std::string chunk) {
  const auto size = s2::measure_chunk(chunk);
  if (!size || size->plain_bytes == 0 || size->plain_bytes > kMaxPlainBytes) return chunk;
  std::vector<char> plain(size->plain_bytes);
  s2::decode_chunk(chunk, plain);
  store_little_endian(chunk.data() + 4, s2::checksum_of({plain.data(), plain.size()}), 4);
  return chunk;
}

void fuzz(std::string_view input) {
  Decoder in(input);
  const std::string index = in.string();
  std::string_view rest = in.bytes();
  std::string stream;
  uint64_t plain_bytes = 0;
  while (const auto size = s2::measure_chunk(rest)) {
    if (size->stored_bytes > rest.size() || plain_bytes + size->plain_bytes > kMaxPlainBytes) break;
    stream += with_right_checksum(std::string(rest.substr(0, size->stored_bytes)));
    rest.remove_prefix(size->stored_bytes);
    plain_bytes += size->plain_bytes;
  }
  stream += rest;

  DecompressionCache cache;
  const PartPtr stored =
      std::make_shared<MemoryPart>(std::make_shared<const std::string>(stream), PartId());
  const CompressedPart part({1, plain_bytes}, {stored, "plain"}, cache);
  const CompressedPart indexed({1, plain_bytes}, {stored, "indexed", [&] { return index; }}, cache);
  std::string whole(plain_bytes, '\0');
  const bool is_sound = part.read(0, whole).ok();
  for (const uint64_t offset : {plain_bytes / 2, plain_bytes / 7, plain_bytes * 9 / 10}) {
    std::string piece((plain_bytes - offset) / 2, '\0');
    std::ignore = indexed.read(offset, piece);
    const bool is_read = part.read(offset, piece).ok();
    invariant(!is_sound || (is_read && piece == whole.substr(offset, piece.size())),
              "a range differs from the whole");
  }
  for (const s2::Position& position : s2::parse_index(index, {plain_bytes, stream.size()}))
    invariant(position.plain <= plain_bytes && position.stored <= stream.size(),
              "an index points outside its stream");
}

Seeds seeds() {
  // A literal, each kind of copy, and a short and a long repeat.
  const std::string elements =
      "\x08"
      "abc"
      "\x09\x03"
      "\x0a\x03\0"
      "\x0b\x06\0\0\0"
      "\x09\0"s
      "\x1d\0\x02\0\0"s;
  std::string plain;
  while (plain.size() < 21 + 65542) plain += "abc"[plain.size() % 3];
  const std::string first = s2::identifier_chunk() + s2::compressed_chunk(plain, elements);
  const std::string stream =
      first + s2::verbatim_chunk(plain.substr(0, 40)) + s2::chunk_of(0xfe, "pad");
  const std::vector<s2::Position> positions{{0, 10}, {plain.size(), first.size()}};
  return {Encoder().bytes("").bytes(first).take(),
          Encoder()
              .bytes(s2::index_of(positions, {plain.size() + 40, stream.size()}))
              .bytes(stream)
              .take()};
}

const Fuzzer kFuzzer("s2", fuzz, seeds);

}  // namespace
}  // namespace xlfs
