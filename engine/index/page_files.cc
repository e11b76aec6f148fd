#include "engine/index/page_files.h"

#include <xxhash.h>

#include "engine/api/object.h"
#include "engine/base/memory_budget.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"

namespace xlfs {
namespace {

std::string path_of_file(uint64_t number) {
  return concat(paths::kIndex, '/', number);
}

Result<std::string> verified(std::string stored, const PageRef& ref) {
  if (XXH3_64bits(stored.data(), stored.size()) == ref.checksum) return stored;
  return Error(ErrorCode::kCorrupt, "the checksum is wrong");
}

Result<std::string> read_without_waiting(Drive& drive, const PageRef& ref) {
  const std::string path = path_of_file(ref.file);
  return verified(
      XLFS_TRY(read_range(drive, path, ref.offset, ref.size_bytes, Drive::Wait::kNever)), ref);
}

// It reads the whole file, which leaves the page's neighbours in the kernel's cache.
Result<std::string> read_with_neighbours(Drive& drive, const PageRef& ref) {
  const std::string path = path_of_file(ref.file);
  const uint64_t size_bytes = XLFS_TRY(drive.stat(path, Drive::Wait::kAllowed)).size_bytes;
  // Damage may have made the file huge.
  const uint64_t limit = ref.offset + ref.size_bytes + kMiB;
  const std::string file = XLFS_TRY(read_range(drive, path, 0, std::min(size_bytes, limit)));
  return verified(file.substr(std::min(ref.offset, file.size()), ref.size_bytes), ref);
}

}  // namespace

Result<std::string> PageFiles::read_stored(const PageRef& ref) {
  bool all_answered = (ref.drives - drives_.reachable()).empty();
  for (DriveMask untried = ref.drives & drives_.reachable(); !untried.empty();) {
    const int position = drives_.preferred(untried, 1, ref.file).first();
    untried.remove(position);
    if (auto cached = read_without_waiting(drives_.drive(position), ref)) return cached;
    auto read = drives_.gather<std::string>(DriveMask::only(position), [ref](Drive& drive, int) {
      return read_with_neighbours(drive, ref);
    });
    if (read.values[position]) return std::move(*read.values[position]);
    all_answered = all_answered && drives_.reachable().has(position);
  }
  return Error(all_answered ? ErrorCode::kCorrupt : ErrorCode::kNoQuorum, "no drive can supply ",
               path_of_file(ref.file));
}

Result<std::shared_ptr<const Page>> PageFiles::read(const PageRef& ref, Reach reach) {
  // A number is never used twice while the process runs.
  const std::array place{ref.file, ref.offset};
  const std::string_view name(reinterpret_cast<const char*>(place.data()), sizeof place);
  {
    const std::lock_guard lock(mutex_);
    if (const auto* const cached = cache_.use(name)) return cached->page;
  }
  if (reach == Reach::kMemoryOnly) return Error(ErrorCode::kBusy, "");
  const std::string stored = XLFS_TRY(read_stored(ref));
  auto page = XLFS_TRY(Page::decode(XLFS_TRY(Page::from_stored(stored))));
  const std::lock_guard lock(mutex_);
  cache_.put(std::string(name), {ref.file, page}, page->memory_bytes());
  while (cache_.cost() > share_of_memory(MemoryUse::kIndexPages)) cache_.erase(cache_.begin());
  return page;
}

// The index can be built again, so a failure here takes no drive offline.
Result<void> PageFiles::write(DriveMask drives, std::vector<NewFile> files) {
  if (files.empty()) return {};
  const Outcomes outcomes =
      drives_.run(drives, [files = std::move(files)](Drive& drive, int) -> Result<void> {
        XLFS_TRY(make_directories(drive, paths::kIndex));
        for (const NewFile& file : files) {
          XLFS_TRY(report_progress());
          XLFS_TRY(write_file(drive, path_of_file(file.number), file.bytes));
        }
        return {};
      });
  if (!outcomes.succeeded.empty()) return {};
  return Error(ErrorCode::kIo, "no drive took the pages of the index");
}

bool PageFiles::remove(const Places& files) {
  {
    const std::lock_guard lock(mutex_);
    for (auto entry = cache_.begin(); entry != cache_.end();)
      entry = files.contains(entry->value.file) ? cache_.erase(entry) : std::next(entry);
  }
  std::array<std::vector<std::string>, kMaxDrives> by_drive;
  DriveMask holders;
  for (const auto& [number, drives] : files) {
    holders = holders | drives;
    for (const int position : drives) by_drive[position].push_back(path_of_file(number));
  }
  const auto remove_own = [by_drive = std::move(by_drive)](Drive& drive, int position) {
    return remove_files(drive, by_drive[position]);
  };
  return drives_.run(holders & drives_.online(), remove_own).failures.empty();
}

Result<void> PageFiles::remove_others(Places live, uint64_t end) {
  const auto sweep = [live = std::move(live), end](Drive& drive, int position) -> Result<void> {
    std::vector<std::string> dead;
    for (const DirectoryEntry& entry : XLFS_TRY(list_or_empty(drive, paths::kIndex))) {
      const auto number = parse_integer<uint64_t>(entry.name);
      if (!number || *number >= end) continue;
      const auto place = live.find(*number);
      if (place == live.end() || !place->second.has(position))
        dead.push_back(path_of_file(*number));
    }
    return remove_files(drive, dead);
  };
  const Outcomes outcomes = drives_.run(drives_.online(), sweep);
  return outcomes.failures.empty() ? Result<void>() : outcomes.failures.front().second;
}

}  // namespace xlfs
