#pragma once

#include <map>
#include <span>
#include <vector>

#include "engine/api/batch.h"
#include "engine/patch/composed_part.h"

namespace xlfs {

// The parts of a patch. The last is its *pack*: the table of runs, followed by the new bytes. Any
// before it are large parts that the version has whole, and so shares rather than copies.
// xlfs-formats(5) has the bytes.
struct EncodedPatch {
  // The pack is a ComposedPart, which reads the new bytes from where they are now.
  std::vector<PartPtr> parts;
  std::vector<ContentId> bases;

  uint64_t own_bytes() const;
};

enum class LargeParts { kShared, kPacked };

// `slices` must have been made by append_slice(). Those of a BasePart refer to that version.
EncodedPatch encode_patch(std::span<const Slice> slices, LargeParts large = LargeParts::kShared);

// Reads the table, and gives the slices of the version with a BasePart for each base. Fails with
// kCorrupt unless they make up exactly `size_bytes`, or if the table is longer than allowed.
Result<Slices> decode_patch(std::span<const PartPtr> parts, std::span<const ContentId> bases,
                            uint64_t size_bytes, uint64_t max_table_bytes = 256 * kMiB);

// An ETag that stays true when the version is folded. An MD5 would cost a read of the whole file.
inline std::string etag_of_patch(const ContentId& content) {
  return to_hex(content.bytes()) + "-1";
}

// The bytes of some versions.
using Bases = std::map<ContentId, Slices>;

// Replaces each slice of a BasePart that `bases` has by the slices of that version. Fails with
// kCorrupt if one reaches past the end of its base.
Result<Slices> resolve_bases(std::span<const Slice> slices, const Bases& bases);
// One part for each cell of the grid. A cell that is the whole of one part stays that part.
std::vector<PartPtr> parts_by_cell(std::span<const Slice> slices, const ContentId& content);

}  // namespace xlfs
