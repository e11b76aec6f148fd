#include "engine/parts/flush_list.h"

#include "engine/drive/file_operations.h"

namespace xlfs {
namespace {

// Beyond this, one flush of the whole file system is cheaper, though it waits for others' data too.
constexpr size_t kMaxSeparateFlushes = 64;

}  // namespace

DriveMask FlushList::flush(DriveSet& drives, DriveMask which) const {
  if (paths_.empty()) return which;
  if (paths_.size() > kMaxSeparateFlushes) {
    return drives.write(
        which, [](Drive& drive, int) { return drive.sync_all(); }, DriveSet::Pace::kSlow);
  }
  return drives.write(which, [paths = paths_](Drive& drive, int) -> Result<void> {
    for (const std::string& path : paths) {
      XLFS_TRY(report_progress());
      XLFS_TRY(allow_absent(drive.sync(path)));
    }
    return {};
  });
}

}  // namespace xlfs
