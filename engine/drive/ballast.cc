#include "engine/drive/ballast.h"

#include <algorithm>

#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"
#include "engine/object.h"

namespace xlfs {
namespace {

constexpr int kBallastFiles = 32;

}  // namespace

Reserve reserve_of(const DriveSpace& space) {
  const uint64_t bytes = std::max(std::min(space.total_bytes / 8, 128 * kMiB),
                                  std::min(space.total_bytes / 200, kGiB));
  return {bytes, std::min<uint64_t>(space.total_files / 8, 32768)};
}

Result<void> lay_ballast(Drive& drive) {
  const std::string last = concat(paths::kBallast, "/", kBallastFiles - 1);
  if (drive.stat(last, Drive::Wait::kAllowed)) return {};
  const DriveSpace space = XLFS_TRY(drive.space());
  const Reserve reserve = reserve_of(space);
  const uint64_t bytes = std::min(space.total_bytes / 16, 16 * kMiB);
  if (space.free_bytes < reserve.bytes + bytes) return {};
  if (space.total_files != 0 && space.free_files < reserve.files + kBallastFiles) return {};
  XLFS_TRY(make_directories(drive, paths::kBallast));
  for (int i = 0; i < kBallastFiles; ++i) {
    const auto file = XLFS_TRY(drive.open(concat(paths::kBallast, "/", i), Drive::Open::kCreate));
    if (i == 0) XLFS_TRY(file->allocate(bytes));
  }
  return {};
}

bool drop_ballast(Drive& drive) {
  if (!drive.stat(paths::kBallast, Drive::Wait::kAllowed)) return false;
  if (!remove_tree(drive, paths::kBallast)) return false;
  // Some file systems hand out freed blocks only after their journal is committed.
  return drive.sync(paths::kPrivate).ok();
}

}  // namespace xlfs
