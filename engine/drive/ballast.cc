#include "engine/drive/ballast.h"

#include <algorithm>

#include "engine/api/object.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"

namespace xlfs {
namespace {

// Each piece is several files. The first takes up the bytes, and the others only inodes.
constexpr int kPieces = 8;
constexpr int kFilesPerPiece = 4;
constexpr int kBallastFiles = kPieces * kFilesPerPiece;

std::string ballast_file(int number) {
  return concat(paths::kBallast, "/", number);
}

}  // namespace

Reserve reserve_of(const DriveSpace& space) {
  const uint64_t bytes = std::max(std::min(space.total_bytes / 8, 128 * kMiB),
                                  std::min(space.total_bytes / 200, kGiB));
  return {bytes, std::min<uint64_t>(space.total_files / 8, 32768)};
}

Result<void> lay_ballast(Drive& drive) {
  // Pieces are dropped from the last to the first, so if the last is there, all are.
  const auto last = drive.stat(ballast_file(kBallastFiles - kFilesPerPiece), Drive::Wait::kAllowed);
  if (last && last->size_bytes > 0) return {};
  const DriveSpace space = XLFS_TRY(drive.space());
  const Reserve reserve = reserve_of(space);
  const uint64_t bytes = std::min(space.total_bytes / 16, 16 * kMiB);
  if (space.free_bytes < reserve.bytes + bytes) return {};
  if (space.total_files != 0 && space.free_files < reserve.files + kBallastFiles) return {};
  XLFS_TRY(make_directories(drive, paths::kBallast));
  for (int i = 0; i < kBallastFiles; ++i) {
    const auto file = XLFS_TRY(drive.open(ballast_file(i), Drive::Open::kCreate));
    if (i % kFilesPerPiece == 0) XLFS_TRY(file->allocate(bytes / kPieces));
  }
  return {};
}

bool drop_ballast(Drive& drive, BallastUse use) {
  const int kept_pieces = use == BallastUse::kData ? kPieces / 2 : 0;
  for (int piece = kPieces; piece-- > kept_pieces;) {
    bool dropped = false;
    for (int i = 0; i < kFilesPerPiece; ++i) {
      dropped = drive.remove_file(ballast_file(piece * kFilesPerPiece + i)).ok() || dropped;
    }
    // Some file systems hand out freed blocks only after their journal is committed.
    if (dropped) return drive.sync(paths::kBallast).ok();
  }
  return false;
}

}  // namespace xlfs
