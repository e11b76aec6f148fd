#include "engine/patch/composed_part.h"

#include <algorithm>
#include <cstring>

#include "engine/base/codec.h"
#include "engine/base/digest.h"

namespace xlfs {
namespace {

bool has_same_source(const Slice& a, const Slice& b) {
  return a.part == b.part && a.source_offset - a.offset == b.source_offset - b.offset;
}

const Slice* longest_of(std::span<const Slice> slices) {
  const Slice* longest = nullptr;
  for (const Slice& slice : slices) {
    if (!slice.is_hole() && (longest == nullptr || slice.length > longest->length))
      longest = &slice;
  }
  return longest;
}

}  // namespace

Slice Slice::clipped(uint64_t first, uint64_t last) const {
  const uint64_t start = std::max(offset, first);
  return {start, std::min(end(), last) - start, part, source_offset + (start - offset)};
}

void append_slice(Slices& slices, Slice next) {
  if (next.length == 0) return;
  if (const ComposedPart* const composed = as_composed(next.part)) {
    const ByteRange range{next.source_offset, next.source_offset + next.length};
    for (const Slice& inner : overlapping(composed->slices(), range.first, range.last)) {
      append_slice(slices, inner.clipped(range.first, range.last));
    }
    return;
  }
  next.offset = slices.empty() ? 0 : slices.back().end();
  if (next.is_hole()) next = {next.offset, next.length};
  if (!slices.empty() && (next.part ? has_same_source(slices.back(), next) : !slices.back().part)) {
    slices.back().length += next.length;
  } else {
    slices.push_back(std::move(next));
  }
}

std::span<const Slice> overlapping(std::span<const Slice> slices, uint64_t first, uint64_t last) {
  const auto begin = std::partition_point(slices.begin(), slices.end(),
                                          [&](const Slice& slice) { return slice.end() <= first; });
  const auto end = std::partition_point(begin, slices.end(),
                                        [&](const Slice& slice) { return slice.offset < last; });
  return {begin, end};
}

Slices whole_slices(std::span<const PartPtr> parts) {
  Slices slices;
  for (const PartPtr& part : parts) {
    const uint64_t offset = slices.empty() ? 0 : slices.back().end();
    if (part->size_bytes() > 0) slices.push_back({offset, part->size_bytes(), part});
  }
  return slices;
}

Slices flattened(std::span<const Slice> slices) {
  Slices flat;
  for (const Slice& slice : slices) append_slice(flat, slice);
  return flat;
}

// A read of a part verifies whole shards. So the part that gives the longest slice is read once,
// from its first slice to its last, and the other slices are laid over that.
Result<void> read_slices(std::span<const Slice> slices, uint64_t offset, std::span<char> out) {
  const uint64_t end = offset + out.size();
  const auto read = [&](const Slice& slice) -> Result<void> {
    const Slice piece = slice.clipped(offset, end);
    const std::span<char> place = out.subspan(piece.offset - offset, piece.length);
    if (!piece.is_hole()) return piece.part->read(piece.source_offset, place);
    std::memset(place.data(), 0, place.size());
    return {};
  };
  const std::span<const Slice> wanted = overlapping(slices, offset, end);
  const Slice* const main = longest_of(wanted);
  const auto is_main = [main](const Slice& slice) {
    return main != nullptr && has_same_source(slice, *main);
  };
  if (main != nullptr) {
    Slice span = *std::find_if(wanted.begin(), wanted.end(), is_main);
    span.length = std::find_if(wanted.rbegin(), wanted.rend(), is_main)->end() - span.offset;
    XLFS_TRY(read(span));
  }
  for (const Slice& slice : wanted) {
    if (!is_main(slice)) XLFS_TRY(read(slice));
  }
  return {};
}

ComposedPart::ComposedPart(Slices slices, PartId id)
    : BoundedPart(slices.back().end(), id), slices_(std::move(slices)) {
  for (const Slice& slice : slices_) {
    if (!slice.part) holes_.push_back({slice.offset, slice.end()});
  }
}

PartPtr part_for(std::span<const Slice> slices, ByteRange range, const ContentId& content) {
  const std::span<const Slice> wanted = overlapping(slices, range.first, range.last);
  if (wanted.size() == 1 && wanted[0].clipped(range.first, range.last).is_whole_part())
    return wanted[0].part;
  Slices own;
  for (const Slice& slice : wanted) append_slice(own, slice.clipped(range.first, range.last));
  if (own.size() == 1 && own[0].is_hole()) return std::make_shared<ZeroPart>(own[0].length);
  if (own.size() == 1 && own[0].is_whole_part()) return own[0].part;
  const std::string digest =
      sha256(Encoder().bytes(content.bytes()).number(range.first).number(range.last).str());
  return std::make_shared<ComposedPart>(std::move(own),
                                        PartId{*Uuid::from_bytes(digest.substr(0, sizeof(Uuid)))});
}

PartPtr main_source_of(const PartPtr& part) {
  const ComposedPart* const composed = as_composed(part);
  if (composed == nullptr) return part;
  const Slice* const longest = longest_of(composed->slices());
  return longest != nullptr ? longest->part : nullptr;
}

Result<PartPtr> stage_copy(StoreWriter& store, const Part& part, StageOptions options,
                           const std::function<bool()>& is_cancelled) {
  options.id = part.id();
  const auto writer = XLFS_TRY(store.stage(options));
  std::string block;
  for (uint64_t at = 0; at < part.size_bytes(); at += block.size()) {
    if (is_cancelled && is_cancelled())
      return Error(ErrorCode::kUnavailable, "the copy was stopped");
    block.resize(std::min(kBlockBytes, part.size_bytes() - at));
    XLFS_TRY(part.read(at, block));
    XLFS_TRY(writer->append(block));
  }
  return writer->finish();
}

}  // namespace xlfs
