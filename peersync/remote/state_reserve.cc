#include "peersync/remote/state_reserve.h"

#include "engine/base/uuid.h"
#include "engine/drive/drive_paths.h"

namespace xlfs::remote {
namespace {

constexpr const char* kReservePath = "reserve.xlfs";
constexpr std::string_view kReserveMagic = "XLFSRSV1";
constexpr uint64_t kReserveBytes = 512 * kKiB;

}  // namespace

void keep_reserve(Drive& state) {
  if (state.stat(kReservePath, Drive::Wait::kAllowed)) return;
  const Result<DriveSpace> space = state.space();
  if (!space || space->free_bytes < 8 * kReserveBytes) return;
  // Zeros would take no room on a file system that compresses.
  std::string bytes(kReserveMagic);
  while (bytes.size() < kReserveBytes) bytes += Uuid::random().bytes();
  if (!write_file(state, kReservePath, bytes)) std::ignore = state.remove_file(kReservePath);
}

Result<void> write_despite_full_disk(Drive& state, const std::string& path, std::string_view bytes,
                                     Flush flush) {
  const auto attempt = [&]() -> Result<void> {
    XLFS_TRY(make_directories(state, paths::parent_of(path)));
    Result<void> written = write_file(state, path, bytes, flush);
    if (!written) std::ignore = state.remove_file(path);
    return written;
  };
  if (Result<void> written = attempt(); !written.is(ErrorCode::kNoSpace)) return written;
  std::ignore = state.remove_file(kReservePath);
  return attempt();
}

}  // namespace xlfs::remote
