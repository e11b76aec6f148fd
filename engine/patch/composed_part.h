#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/api/object_store.h"
#include "engine/parts/part_kinds.h"

namespace xlfs {

// This folder has the arithmetic of patches, and does no I/O of its own other than reading parts.
//
// A file's bytes are described by *slices*: runs that each come from one part. A patch stores such
// a description (patch_codec.h), in which a BasePart stands for each earlier version. Opening the
// patch puts the parts of those versions in their place, and gives ordinary parts again. Folding
// stores those parts anew (part_layout.h). difference.h finds the slices that two files share.

struct ByteRange {
  uint64_t first = 0;
  uint64_t last = 0;
};

// `length` bytes at `offset`, which are those of `part` from `source_offset` on, or else a hole.
struct Slice {
  uint64_t offset = 0;
  uint64_t length = 0;
  PartPtr part;
  uint64_t source_offset = 0;

  uint64_t end() const { return offset + length; }
  bool is_hole() const { return !part || part->id().is_nil(); }
  bool is_whole_part() const { return part && source_offset == 0 && length == part->size_bytes(); }
  // The piece within [first, last), which it must overlap.
  Slice clipped(uint64_t first, uint64_t last) const;
};

// Adjacent slices, in order.
using Slices = std::vector<Slice>;

// Adds `next` at the end, whatever its offset, and joins it to the last slice if it continues that.
// A slice of a ComposedPart is replaced by the slices behind it.
void append_slice(Slices& slices, Slice next);
// The slices that overlap [first, last), not clipped.
std::span<const Slice> overlapping(std::span<const Slice> slices, uint64_t first, uint64_t last);
// One slice for each of the parts, laid end to end.
Slices whole_slices(std::span<const PartPtr> parts);
// The same bytes with no ComposedPart among them.
Slices flattened(std::span<const Slice> slices);
// Fills `out` with the bytes from `offset` on.
Result<void> read_slices(std::span<const Slice> slices, uint64_t offset, std::span<char> out);

// A part whose bytes are slices of other parts. It takes no space of its own.
class ComposedPart final : public BoundedPart {
 public:
  // `slices` must have been made by append_slice(), and not be empty.
  ComposedPart(Slices slices, PartId id);

  const Slices& slices() const { return slices_; }
  const std::vector<ByteRange>& holes() const { return holes_; }

 private:
  Result<void> read_within(uint64_t offset, std::span<char> out) const override {
    return read_slices(slices_, offset, out);
  }

  const Slices slices_;
  std::vector<ByteRange> holes_;
};

inline const ComposedPart* as_composed(const PartPtr& part) {
  return dynamic_cast<const ComposedPart*>(part.get());
}

// The bytes of `slices` within `range` as one part: a part of theirs, zeros, or a ComposedPart. The
// id of that depends only on `content` and the range, so every site gives it the same one.
PartPtr part_for(std::span<const Slice> slices, ByteRange range, const ContentId& content);
// A stored part of `part`'s bytes: itself or, for a ComposedPart, its longest slice's. May be null.
PartPtr main_source_of(const PartPtr& part);

// Stands for the bytes of a whole version, and cannot be read.
class BasePart final : public BoundedPart {
 public:
  explicit BasePart(const ContentId& content) : BoundedPart(kMaxObjectBytes + 1, PartId{content}) {}
  ContentId content() const { return {id()}; }

 private:
  Result<void> read_within(uint64_t, std::span<char>) const override {
    return Error(ErrorCode::kCorrupt, "the version that a patch builds on is gone");
  }
};

inline const BasePart* as_base(const PartPtr& part) {
  return dynamic_cast<const BasePart*>(part.get());
}

// Writes the bytes of `part` to a new staged part with the same id. `is_cancelled` may be empty.
Result<PartPtr> stage_copy(StoreWriter& store, const Part& part, StageOptions options,
                           const std::function<bool()>& is_cancelled = {});

}  // namespace xlfs
