#pragma once

#include "engine/api/object.h"
#include "engine/base/codec.h"

// A gap is a stretch of time for which the store cannot say what a file was. Each bucket has a
// record of the gaps that removed versions have left.
namespace xlfs {

struct Gap {
  // A key or, where that is said, "BUCKET/KEY". One that is empty or ends in '/' stands for all
  // below it.
  std::string path;
  Timestamp from;
  Timestamp until = Timestamp::max();

  bool covers(std::string_view other_path) const;
  bool holds_at(Timestamp time) const { return from <= time && time < until; }
  friend bool operator==(const Gap&, const Gap&) = default;
};
using Gaps = std::vector<Gap>;

// A cut that would have more exceptions than this is none.
constexpr size_t kMaxCutExceptions = 1000;

void put_gaps(Encoder& out, const Gaps& gaps);
Gaps take_gaps(Decoder& in);
// With a format version. No gaps are no bytes, and what cannot be decoded is one gap that covers
// everything.
std::string encode_gaps(const Gaps& gaps);
Gaps decode_gaps(std::string_view bytes);

// Keeps the list short by widening the oldest gaps to their directories.
void add_gaps(Gaps& gaps, const Gaps& more);

}  // namespace xlfs
