#pragma once

#include "engine/api/object.h"
#include "engine/base/codec.h"

// A gap is a stretch of time for which the store cannot say what a file was. Each bucket has a
// record of the gaps that removed versions have left.
namespace xlfs {

struct Gap {
  // A key, or "BUCKET/KEY" where the holder of the gap says so. A path that is empty or ends in '/'
  // stands for everything below it.
  std::string path;
  Timestamp from;
  Timestamp until = Timestamp::max();

  bool covers(std::string_view other_path) const;
  bool holds_at(Timestamp time) const { return from <= time && time < until; }
  friend bool operator==(const Gap&, const Gap&) = default;
};
using Gaps = std::vector<Gap>;

// A batch that would leave out more parked changes than this does not count as a cut.
constexpr size_t kMaxCutExceptions = 1000;

void put_gaps(Encoder& out, const Gaps& gaps);
Gaps take_gaps(Decoder& in);
// These two add a format version. An empty list is encoded as no bytes. Bytes that cannot be
// decoded give one gap that covers everything.
std::string encode_gaps(const Gaps& gaps);
Gaps decode_gaps(std::string_view bytes);

// Adds `more` to `gaps`, and keeps the list short by widening the oldest gaps to their directories.
void add_gaps(Gaps& gaps, const Gaps& more);

}  // namespace xlfs
