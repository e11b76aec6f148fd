#include "engine/commit/sweep.h"

#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"

namespace xlfs {
namespace {

Result<std::vector<std::string>> list_candidates(Drive& drive, bool keeps_shared_copies) {
  std::vector<std::string> found;
  for (const char* directory : {paths::kTrash, paths::kPending, paths::kStaged, paths::kShared}) {
    if (keeps_shared_copies && directory == std::string_view(paths::kShared)) continue;
    for (const DirectoryEntry& entry : XLFS_TRY(list_or_empty(drive, directory))) {
      found.push_back(paths::join(directory, entry.name));
    }
  }
  for (const DirectoryEntry& entry : XLFS_TRY(list_or_empty(drive, paths::kZeros))) {
    XLFS_TRY(report_progress());
    std::string path = paths::join(paths::kZeros, entry.name);
    const auto status = drive.stat(path, Drive::Wait::kAllowed);
    if (status && status->links == 1) found.push_back(std::move(path));
  }
  return found;
}

}  // namespace

Sweep::Sweep(DriveSet& drives, const Pins& pins, const Staging& staging, bool keeps_shared_copies)
    : drives_(drives), pins_(pins), staging_(staging) {
  auto listed = drives_.gather<std::vector<std::string>>(
      drives_.online(), [keeps_shared_copies](Drive& drive, int) {
        return list_candidates(drive, keeps_shared_copies);
      });
  for (const int position : listed.succeeded) {
    garbage_[position] = std::move(*listed.values[position]);
    std::erase_if(garbage_[position], [&](const std::string& path) { return !is_garbage(path); });
  }
}

bool Sweep::is_garbage(const std::string& path) const {
  if (!path.starts_with(paths::kStaged)) return !pins_.is_pinned(path);
  return staging_.is_garbage(path.substr(path.rfind('/') + 1));
}

void Sweep::remove(DriveMask drives) const {
  auto garbage = garbage_;
  for (const int position : DriveMask(drives)) {
    // A reader may have opened a version just as it was removed.
    std::erase_if(garbage[position], [&](const std::string& path) { return !is_garbage(path); });
    if (garbage[position].empty()) drives.remove(position);
  }
  drives_.write(drives, [garbage = std::move(garbage)](Drive& drive, int position) -> Result<void> {
    for (const std::string& path : garbage[position]) {
      XLFS_TRY(report_progress());
      XLFS_TRY(remove_tree(drive, path));
    }
    return {};
  });
}

}  // namespace xlfs
