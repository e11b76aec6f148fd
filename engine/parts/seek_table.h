#pragma once

#include <array>
#include <mutex>

#include "engine/parts/s2_format.h"

namespace xlfs {

// Where the chunks of one compressed stream start, as far as that is known from its index or from
// reading it. It keeps a bounded number of positions that are spread over the stream, and those at
// which the latest reads ended. Thread-safe.
class SeekTable {
 public:
  // `indexed` is in order, and may be empty.
  SeekTable(uint64_t plain_bytes, std::span<const s2::Position> indexed);

  // The last known position at or before that offset of the plain bytes.
  s2::Position find(uint64_t plain_offset) const;
  // Notes a chunk that starts at a known position. False if it contradicts the table.
  bool note_chunk(s2::Position start, s2::Position end);
  // The most memory that the table will ever take.
  uint64_t max_size_bytes() const;

 private:
  const uint64_t plain_bytes_;
  // The least distance between two of `spread_`, in plain bytes.
  const uint64_t spacing_bytes_;

  mutable std::mutex mutex_;
  // In order. The first is the start of the stream.
  std::vector<s2::Position> spread_ = {s2::Position()};
  std::array<s2::Position, 16> recent_{};
  size_t next_recent_ = 0;
};

}  // namespace xlfs
