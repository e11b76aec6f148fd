#include "engine/drive/checked_file.h"

#include <xxhash.h>

#include <array>

#include "engine/base/little_endian.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"

namespace xlfs {
namespace {

constexpr std::string_view kMagic = "XLFS";
constexpr size_t kHeaderBytes = 16;
constexpr size_t kTwinSlotBytes = 4096;

Result<std::string_view> unwrap_slot(std::string_view kind, std::string_view file, size_t slot) {
  return unwrap_checked(kind, file.substr(std::min(file.size(), slot * kTwinSlotBytes)));
}

}  // namespace

std::string wrap_checked(std::string_view kind, std::string_view payload) {
  std::string bytes = concat(kMagic, kind);
  append_little_endian(bytes, kCheckedFormatVersion, 4);
  append_little_endian(bytes, payload.size(), 4);
  bytes += payload;
  append_little_endian(bytes, XXH3_64bits(bytes.data(), bytes.size()), 8);
  return bytes;
}

Result<std::string_view> unwrap_checked(std::string_view kind, std::string_view bytes) {
  const Error damaged{ErrorCode::kCorrupt, "the file is damaged"};
  if (bytes.size() < kCheckedOverheadBytes || !bytes.starts_with(concat(kMagic, kind)))
    return damaged;
  const uint64_t size = load_little_endian(bytes.substr(12, 4));
  if (size > bytes.size() - kCheckedOverheadBytes) return damaged;
  const size_t end = kHeaderBytes + size;
  if (load_little_endian(bytes.substr(end, 8)) != XXH3_64bits(bytes.data(), end)) return damaged;
  if (load_little_endian(bytes.substr(8, 4)) != kCheckedFormatVersion) {
    return Error(ErrorCode::kUnsupported, "a newer xlfs has written to these drives; upgrade xlfs");
  }
  return bytes.substr(kHeaderBytes, size);
}

Result<void> write_twin_file(Drive& drive, const std::string& path, std::string_view kind,
                             std::string_view payload) {
  std::string copy = wrap_checked(kind, payload);
  invariant(copy.size() <= kTwinSlotBytes, "a twin file's payload is too large");
  copy.resize(kTwinSlotBytes);
  const auto old = read_range(drive, path, 0, 2 * kTwinSlotBytes);
  if (old.is(ErrorCode::kNotFound)) {
    const std::string directory = paths::parent_of(path);
    XLFS_TRY(make_directories(drive, directory));
    XLFS_TRY(write_file(drive, path, copy + copy, Flush::kYes));
    return sync_directories(drive, directory);
  }
  // One good copy must stand while the other is written.
  const size_t first = old && unwrap_slot(kind, *old, 1) ? 0 : 1;
  const auto file = XLFS_TRY(drive.open(path, Drive::Open::kExisting));
  for (const size_t slot : {first, 1 - first}) {
    XLFS_TRY(file->write(slot * kTwinSlotBytes, std::array<std::string_view, 1>{copy}));
    XLFS_TRY(file->sync());
  }
  return {};
}

Result<std::string> read_twin_file(Drive& drive, const std::string& path, std::string_view kind) {
  const std::string file = XLFS_TRY(read_range(drive, path, 0, 2 * kTwinSlotBytes));
  auto payload = unwrap_slot(kind, file, 0);
  if (payload.is(ErrorCode::kCorrupt)) payload = unwrap_slot(kind, file, 1);
  return std::string(XLFS_TRY(payload));
}

}  // namespace xlfs
