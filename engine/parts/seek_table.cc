#include "engine/parts/seek_table.h"

#include <algorithm>

namespace xlfs {
namespace {

constexpr uint64_t kMaxSpreadPositions = 4096;
constexpr uint64_t kLeastSpacingBytes = uint64_t{64} << 10;

}  // namespace

SeekTable::SeekTable(uint64_t plain_bytes, std::span<const s2::Position> indexed)
    : plain_bytes_(plain_bytes),
      spacing_bytes_(std::max(kLeastSpacingBytes, plain_bytes / kMaxSpreadPositions)) {
  for (const s2::Position& position : indexed) {
    if (position.plain >= spread_.back().plain + spacing_bytes_ &&
        position.stored > spread_.back().stored) {
      spread_.push_back(position);
    }
  }
}

s2::Position SeekTable::find(uint64_t plain_offset) const {
  const std::lock_guard lock(mutex_);
  s2::Position best = std::ranges::upper_bound(spread_, plain_offset, {}, &s2::Position::plain)[-1];
  for (const s2::Position& position : recent_) {
    if (position.plain <= plain_offset && position.stored > best.stored) best = position;
  }
  return best;
}

bool SeekTable::note_chunk(s2::Position start, s2::Position end) {
  const std::lock_guard lock(mutex_);
  const auto next = std::ranges::upper_bound(spread_, start.stored, {}, &s2::Position::stored);
  if (next != spread_.end() && end != *next &&
      (end.plain > next->plain || end.stored >= next->stored)) {
    return false;
  }
  if (end.plain >= next[-1].plain + spacing_bytes_ &&
      (next == spread_.end() || end.plain + spacing_bytes_ <= next->plain)) {
    spread_.insert(next, end);
  }
  if (std::ranges::find(recent_, end) == recent_.end())
    recent_[next_recent_++ % recent_.size()] = end;
  return true;
}

// A vector may have room for twice what it holds.
uint64_t SeekTable::max_size_bytes() const {
  return sizeof(SeekTable) + 2 * (plain_bytes_ / spacing_bytes_ + 1) * sizeof(s2::Position);
}

}  // namespace xlfs
