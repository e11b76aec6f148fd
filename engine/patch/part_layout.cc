#include "engine/patch/part_layout.h"

#include <algorithm>
#include <map>

namespace xlfs {
namespace {

constexpr uint64_t kFirstCellBytes = 16 * kMiB;
constexpr uint64_t kCellsPerSize = 1000;
constexpr uint64_t kLeastHoleBytes = 64 * kKiB;

// Maps the start of each part that may stay to its end.
using KeptParts = std::map<uint64_t, uint64_t>;

void cut_around(const KeptParts& kept, ByteRange range, std::vector<ByteRange>& ranges) {
  for (uint64_t at = range.first; at < range.last; at = ranges.back().last) {
    auto next = kept.lower_bound(at);
    if (next != kept.end() && next->first == at &&
        (next->second - at >= kMinPartBytes || next->second == range.last)) {
      ranges.push_back({at, next->second});
      continue;
    }
    const auto skip_short = [&] {
      while (next != kept.end() && next->second - next->first < kMinPartBytes &&
             next->second != range.last)
        ++next;
    };
    skip_short();
    uint64_t end = std::min(range.last, grid_cell(at + kMinPartBytes - 1).last);
    if (next != kept.end() && next->first < at + kMinPartBytes) {
      // The bytes before the next kept part are too few for a part, so they are joined with it.
      end = std::min(end, next->second);
      ++next;
      skip_short();
    }
    if (next != kept.end() && next->first >= at + kMinPartBytes) end = std::min(end, next->first);
    ranges.push_back({at, end});
  }
}

// Gives parts of their own to the holes, as far as they cover whole steps.
std::vector<ByteRange> cut_at_holes(const KeptParts& kept, std::span<const ByteRange> holes,
                                    uint64_t size, uint64_t step) {
  std::vector<ByteRange> ranges;
  uint64_t at = 0;
  for (const ByteRange& hole : holes) {
    const uint64_t first = (hole.first + step - 1) / step * step;
    const uint64_t last = hole.last == size ? size : hole.last / step * step;
    if (first + step > last) continue;
    cut_around(kept, {at, first}, ranges);
    for (at = first; at < last; at = ranges.back().last)
      ranges.push_back({at, std::min(last, grid_cell(at).last)});
  }
  cut_around(kept, {at, size}, ranges);
  return ranges;
}

}  // namespace

ByteRange grid_cell(uint64_t offset) {
  uint64_t start = 0;
  uint64_t cell_bytes = kFirstCellBytes;
  for (; offset - start >= cell_bytes * kCellsPerSize; cell_bytes *= 2) {
    start += cell_bytes * kCellsPerSize;
  }
  const uint64_t first = offset - (offset - start) % cell_bytes;
  return {first, first + cell_bytes};
}

uint32_t grid_number(uint64_t offset) {
  uint64_t number = 1;
  uint64_t cell_bytes = kFirstCellBytes;
  for (; offset >= cell_bytes * kCellsPerSize; cell_bytes *= 2) {
    offset -= cell_bytes * kCellsPerSize;
    number += kCellsPerSize;
  }
  return static_cast<uint32_t>(number + offset / cell_bytes);
}

std::vector<ByteRange> cut_into_parts(std::span<const Slice> slices, PartSizes sizes) {
  if (slices.empty()) return {};
  const uint64_t size = slices.back().end();
  if (size <= kSmallFileBytes) return {{0, size}};
  KeptParts kept;
  std::vector<ByteRange> holes;
  for (const Slice& slice : slices) {
    if (!slice.is_hole()) {
      if (slice.is_whole_part() && !slice.part->is_in_memory())
        kept.emplace(slice.offset, slice.end());
    } else if (!holes.empty() && holes.back().last == slice.offset) {
      holes.back().last = slice.end();
    } else if (sizes == PartSizes::kAroundHoles) {
      holes.push_back({slice.offset, slice.end()});
    }
  }
  for (uint64_t step = kLeastHoleBytes;; step *= 2) {
    std::vector<ByteRange> ranges = cut_at_holes(kept, holes, size, step);
    if (ranges.size() <= kMaxParts) return ranges;
    if (step > size) return cut_at_holes({}, {}, size, step);
  }
}

std::vector<PartPtr> folded_parts(const OpenVersion& patched) {
  const Slices slices = flattened(whole_slices(patched.parts));
  std::vector<PartPtr> parts;
  for (const ByteRange range : cut_into_parts(slices, PartSizes::kAroundHoles)) {
    parts.push_back(part_for(slices, range, patched.version.content));
  }
  return parts;
}

}  // namespace xlfs
