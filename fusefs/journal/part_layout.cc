#include "fusefs/journal/part_layout.h"

#include <algorithm>

namespace xlfs {
namespace {

constexpr uint64_t kFirstCellBytes = 16 * kMiB;
constexpr uint64_t kCellsPerSize = 1000;

// `kept` maps the start of each part that may stay to its end.
std::vector<ByteRange> cut_around(const std::map<uint64_t, uint64_t>& kept, uint64_t size) {
  std::vector<ByteRange> ranges;
  for (uint64_t at = 0; at < size; at = ranges.back().last) {
    auto next = kept.lower_bound(at);
    if (next != kept.end() && next->first == at) {
      ranges.push_back({at, next->second});
      continue;
    }
    uint64_t end = std::min(size, grid_cell(at + kMinPartBytes - 1).last);
    if (next != kept.end() && next->first < at + kMinPartBytes) {
      // The bytes before the next kept part are too few for a part, so they are joined with it.
      end = std::min(end, next->second);
      ++next;
    }
    if (next != kept.end() && next->first >= at + kMinPartBytes) end = std::min(end, next->first);
    ranges.push_back({at, end});
  }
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

StageOptions staging_for(InodeNumber inode, bool encrypt) {
  return {.encrypt = encrypt, .key_name = concat("inode ", static_cast<uint64_t>(inode))};
}

StageOptions staging_for(const Backing& backing, const Node& node) {
  const FileState& file = *node.file;
  StageOptions options =
      staging_for(node.inode, backing.can_encrypt() && (!file.traits || file.is_encrypted()));
  options.like = file.content.any_part();
  return options;
}

std::vector<ByteRange> cut_into_parts(const Content& content) {
  std::map<uint64_t, uint64_t> kept;
  for (const Extent& extent : content.slice()) {
    if (extent.is_whole_part() && !extent.is_hole() &&
        (extent.length >= kMinPartBytes || extent.end() == content.size())) {
      kept.emplace(extent.offset, extent.end());
    }
  }
  std::vector<ByteRange> ranges = cut_around(kept, content.size());
  return ranges.size() <= kMaxParts ? ranges : cut_around({}, content.size());
}

Result<PartPtr> make_part(StoreWriter& store, const Content& content, ByteRange range,
                          StageOptions options) {
  const std::vector<Extent> extents = content.slice(range.first, range.last);
  // This comes before the test for holes, because an encrypted hole has shards that can be shared.
  if (extents.size() == 1 && extents[0].is_whole_part()) return extents[0].part;
  if (std::ranges::all_of(extents, &Extent::is_hole)) {
    return store.zeros(range.last - range.first);
  }
  options.settling = true;
  const auto writer = XLFS_TRY(store.stage(options));
  XLFS_TRY(append_extents(extents, *writer));
  return writer->finish();
}

}  // namespace xlfs
