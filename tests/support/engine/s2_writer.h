#pragma once

#include <string>

#include "engine/base/codec.h"
#include "engine/base/little_endian.h"
#include "engine/parts/s2_format.h"

// Builds S2 streams, which xlfs itself only reads.
namespace xlfs::s2 {

inline std::string chunk_of(uint8_t type, std::string_view body) {
  std::string chunk(1, static_cast<char>(type));
  append_little_endian(chunk, body.size(), 3);
  return chunk.append(body);
}

inline std::string identifier_chunk() {
  return chunk_of(0xff, "S2sTwO");
}

inline std::string verbatim_chunk(std::string_view plain) {
  std::string body;
  append_little_endian(body, checksum_of(plain), 4);
  return chunk_of(1, body.append(plain));
}

// A chunk that claims that `elements` expand to `plain`.
inline std::string compressed_chunk(std::string_view plain, std::string_view elements) {
  std::string body;
  append_little_endian(body, checksum_of(plain), 4);
  return chunk_of(0, body.append(Encoder().number(plain.size()).str()).append(elements));
}

// An index that lists `positions` of a stream that ends at `end`.
inline std::string index_of(std::span<const Position> positions, Position end) {
  const auto difference = [](uint64_t a, uint64_t b) { return static_cast<int64_t>(a - b); };
  Encoder out;
  out.signed_number(difference(end.plain, 0)).signed_number(difference(end.stored, 0));
  out.signed_number(0).signed_number(difference(positions.size(), 0)).number(1);
  for (size_t i = 0; i < positions.size(); ++i)
    out.signed_number(difference(positions[i].plain, i > 0 ? positions[i - 1].plain : 0));
  int64_t guess = 0;
  for (size_t i = 0; i < positions.size(); ++i) {
    const int64_t miss =
        difference(positions[i].stored, i > 0 ? positions[i - 1].stored : 0) - guess;
    out.signed_number(miss);
    if (i > 0) guess += miss / 2;
  }
  return out.take();
}

}  // namespace xlfs::s2
