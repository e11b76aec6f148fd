#include "engine/commit/range_files.h"

#include "engine/base/text.h"

namespace xlfs {

std::string range_file_path(std::string_view directory, BatchRange range) {
  return concat(directory, "/", range.first, "-", range.second);
}

std::set<BatchRange> list_range_files(DriveSet& drives, const std::string& directory) {
  const auto listed = drives.gather<std::vector<DirectoryEntry>>(
      drives.reachable(), [directory](Drive& drive, int) { return drive.list(directory); });
  std::set<BatchRange> ranges;
  for (const int position : listed.succeeded) {
    for (const DirectoryEntry& entry : *listed.values[position]) {
      const auto ends = split(entry.name, '-');
      const auto after = parse_integer<uint64_t>(ends.front());
      const auto last = parse_integer<uint64_t>(ends.back());
      if (ends.size() == 2 && after && last) ranges.emplace(*after, *last);
    }
  }
  return ranges;
}

}  // namespace xlfs
