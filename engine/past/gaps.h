#pragma once

#include "engine/base/codec.h"
#include "engine/object_store.h"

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

// The record is an empty object of the system bucket, with the gaps under kGapsKey.
constexpr std::string_view kGapsPrefix = "xlfs/gaps/";
constexpr std::string_view kGapsKey = "x-minio-internal-xlfs-gaps";
Result<Gaps> read_gaps(ObjectStore& store, std::string_view bucket);
PutVersion gaps_record(std::string_view bucket, const Gaps& gaps, Timestamp now);

// Whether `versions`, newest first, lack the one that their key had at `moment`. It goes by what
// each version says of those before it.
bool lacks_state_at(std::span<const ObjectVersion> versions, const Moment& moment);

}  // namespace xlfs
