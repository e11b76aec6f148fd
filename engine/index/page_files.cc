#include "engine/index/page_files.h"

#include <xxhash.h>

#include "engine/base/memory_budget.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"

namespace xlfs {
namespace {

std::string page_path(uint64_t number) {
  return concat(paths::kIndex, '/', number);
}

Result<std::string> read_verified(Drive& drive, const PageRef& ref, Drive::Wait wait) {
  std::string file = XLFS_TRY(read_range(drive, page_path(ref.number), 0, ref.size_bytes, wait));
  if (XXH3_64bits(file.data(), file.size()) == ref.checksum) return file;
  return Error(ErrorCode::kCorrupt, "the checksum is wrong");
}

}  // namespace

Result<std::string> PageFiles::read_file_of(const PageRef& ref) {
  bool all_answered = (ref.drives - drives_.reachable()).empty();
  for (DriveMask untried = ref.drives & drives_.reachable(); !untried.empty();) {
    const int position = drives_.preferred(untried, 1, ref.number).first();
    untried.remove(position);
    if (auto cached = read_verified(drives_.drive(position), ref, Drive::Wait::kNever))
      return cached;
    auto read = drives_.gather<std::string>(DriveMask::only(position), [ref](Drive& drive, int) {
      return read_verified(drive, ref, Drive::Wait::kAllowed);
    });
    if (read.values[position]) return std::move(*read.values[position]);
    all_answered = all_answered && drives_.reachable().has(position);
  }
  return Error(all_answered ? ErrorCode::kCorrupt : ErrorCode::kNoQuorum, "no drive can supply ",
               page_path(ref.number));
}

Result<std::shared_ptr<const Page>> PageFiles::read(const PageRef& ref, Reach reach) {
  // A number is never used twice while the process runs.
  const std::string_view name(reinterpret_cast<const char*>(&ref.number), sizeof ref.number);
  {
    const std::lock_guard lock(mutex_);
    if (const auto* const cached = cache_.use(name)) return *cached;
  }
  if (reach == Reach::kMemoryOnly) return Error(ErrorCode::kBusy, "");
  const std::string file = XLFS_TRY(read_file_of(ref));
  auto page = XLFS_TRY(Page::decode(XLFS_TRY(Page::from_file(file))));
  const std::lock_guard lock(mutex_);
  cache_.put(std::string(name), page, page->memory_bytes());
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
          XLFS_TRY(write_file(drive, page_path(file.number), file.bytes));
        }
        return {};
      });
  if (!outcomes.succeeded.empty()) return {};
  return Error(ErrorCode::kIo, "no drive took the pages of the index");
}

bool PageFiles::remove(const std::vector<PageRef>& pages) {
  std::array<std::vector<std::string>, kMaxDrives> files;
  DriveMask holders;
  for (const PageRef& page : pages) {
    holders = holders | page.drives;
    for (const int position : page.drives) files[position].push_back(page_path(page.number));
  }
  const auto remove_own = [files = std::move(files)](Drive& drive, int position) {
    return remove_files(drive, files[position]);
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
      if (place == live.end() || !place->second.has(position)) dead.push_back(page_path(*number));
    }
    return remove_files(drive, dead);
  };
  const Outcomes outcomes = drives_.run(drives_.online(), sweep);
  return outcomes.failures.empty() ? Result<void>() : outcomes.failures.front().second;
}

}  // namespace xlfs
