#include "engine/patch/patch_codec.h"

#include <algorithm>

#include "engine/base/codec.h"
#include "engine/base/little_endian.h"
#include "engine/patch/part_layout.h"

namespace xlfs {
namespace {

constexpr uint64_t kTableFormat = 1;
// The pack starts with the length of its table.
constexpr size_t kTableLengthBytes = 4;

// Where a run comes from. The bases are numbered from kFirstBase.
enum RunSource : uint64_t { kZeros, kPack, kNextPart, kFirstBase };

Error damaged_patch() {
  return Error(ErrorCode::kCorrupt,
               "the table of a patch is damaged; restore the file from a peer or a backup");
}

Result<std::string> read_table(const Part& pack, uint64_t max_bytes) {
  std::string bytes(kTableLengthBytes, '\0');
  if (pack.size_bytes() < bytes.size()) return damaged_patch();
  XLFS_TRY(pack.read(0, bytes));
  const uint64_t length = load_little_endian(bytes);
  if (length > std::min(max_bytes, pack.size_bytes() - kTableLengthBytes)) return damaged_patch();
  bytes.resize(length);
  XLFS_TRY(pack.read(kTableLengthBytes, bytes));
  return bytes;
}

}  // namespace

uint64_t EncodedPatch::own_bytes() const {
  uint64_t bytes = 0;
  for (const PartPtr& part : parts) bytes += part->size_bytes();
  return bytes;
}

EncodedPatch encode_patch(std::span<const Slice> slices, LargeParts large) {
  EncodedPatch patch;
  std::vector<const Slice*> packed;
  Encoder table;
  table.number(kTableFormat).number(slices.size());
  for (const Slice& slice : slices) {
    table.number(slice.length);
    if (slice.is_hole()) {
      table.number(kZeros);
    } else if (const BasePart* const base = as_base(slice.part)) {
      if (!contains(patch.bases, base->content())) patch.bases.push_back(base->content());
      table.number(kFirstBase +
                   (std::ranges::find(patch.bases, base->content()) - patch.bases.begin()));
      table.signed_number(static_cast<int64_t>(slice.source_offset - slice.offset));
    } else if (large == LargeParts::kShared && slice.is_whole_part() &&
               slice.length > kBlockBytes && !slice.part->is_in_memory() &&
               patch.parts.size() + 1 < kMaxParts) {
      table.number(kNextPart);
      patch.parts.push_back(slice.part);
    } else {
      table.number(kPack);
      packed.push_back(&slice);
    }
  }
  std::string head;
  append_little_endian(head, table.str().size(), kTableLengthBytes);
  head += table.str();
  const uint64_t head_bytes = head.size();
  const PartId id{Uuid::random()};
  Slices pack{
      {0, head_bytes,
       std::make_shared<MemoryPart>(std::make_shared<const std::string>(std::move(head)), id)}};
  for (const Slice* slice : packed) append_slice(pack, *slice);
  patch.parts.push_back(std::make_shared<ComposedPart>(std::move(pack), id));
  return patch;
}

Result<Slices> decode_patch(std::span<const PartPtr> parts, std::span<const ContentId> bases,
                            uint64_t size_bytes, uint64_t max_table_bytes) {
  if (parts.empty() || size_bytes > kMaxObjectBytes) return damaged_patch();
  const PartPtr& pack = parts.back();
  const std::string table = XLFS_TRY(read_table(*pack, max_table_bytes));
  Decoder in(table);
  if (in.number() != kTableFormat)
    return Error(ErrorCode::kUnsupported, "a newer xlfs wrote this patch; upgrade xlfs");
  std::vector<PartPtr> stand_ins;
  for (const ContentId& base : bases) stand_ins.push_back(std::make_shared<BasePart>(base));

  Slices slices;
  uint64_t at = 0;
  uint64_t pack_offset = kTableLengthBytes + table.size();
  size_t next_part = 0;
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    Slice slice{at, in.up_to(size_bytes - at)};
    const uint64_t source = in.up_to(kFirstBase + bases.size() - 1);
    if (source == kPack) {
      slice.part = pack;
      slice.source_offset = std::exchange(pack_offset, pack_offset + slice.length);
    } else if (source == kNextPart) {
      if (next_part + 1 == parts.size() || parts[next_part]->size_bytes() != slice.length)
        return damaged_patch();
      slice.part = parts[next_part++];
    } else if (source >= kFirstBase) {
      slice.part = stand_ins[source - kFirstBase];
      slice.source_offset = at + static_cast<uint64_t>(in.signed_number());
    }
    if (slice.length == 0 || slice.source_offset > kMaxObjectBytes) return damaged_patch();
    at = slice.end();
    slices.push_back(std::move(slice));
  }
  if (!in.ok() || !in.at_end() || at != size_bytes || pack_offset != pack->size_bytes() ||
      next_part + 1 != parts.size())
    return damaged_patch();
  return slices;
}

// The slices are not flattened, so that the cells which a patch leaves alone cost next to nothing.
Result<Slices> resolve_bases(std::span<const Slice> slices, const Bases& bases) {
  Slices resolved;
  for (const Slice& slice : slices) {
    const BasePart* const stand_in = as_base(slice.part);
    const auto base = stand_in != nullptr ? bases.find(stand_in->content()) : bases.end();
    if (base == bases.end()) {
      resolved.push_back(slice);
      continue;
    }
    const ByteRange range{slice.source_offset, slice.source_offset + slice.length};
    if (base->second.empty() || range.last > base->second.back().end()) return damaged_patch();
    for (const Slice& old : overlapping(base->second, range.first, range.last)) {
      Slice& piece = resolved.emplace_back(old.clipped(range.first, range.last));
      piece.offset = slice.offset + (piece.offset - range.first);
    }
  }
  return resolved;
}

std::vector<PartPtr> parts_by_cell(std::span<const Slice> slices, const ContentId& content) {
  std::vector<PartPtr> parts;
  const uint64_t size = slices.empty() ? 0 : slices.back().end();
  for (uint64_t at = 0; at < size; at += parts.back()->size_bytes()) {
    parts.push_back(part_for(slices, {at, std::min(size, grid_cell(at).last)}, content));
  }
  return parts;
}

}  // namespace xlfs
