#include "engine/roster/drive_state.h"

#include "engine/base/codec.h"
#include "engine/drive/ballast.h"
#include "engine/drive/checked_file.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"

namespace xlfs {
namespace {

constexpr std::string_view kStateKind = "STAT";
// The state must fit in one copy of a twin file.
constexpr size_t kMaxHealPathBytes = 2048;

std::string sentinel_of(uint64_t epoch) {
  return wrap_checked("SENT", Encoder().number(epoch).str());
}

// Sets aside the logs and directories of an epoch that has ended. The drive's last state is copied
// with them, since it says how much of the logs had reached the drives.
Result<void> set_aside(Drive& drive, const DriveState& last) {
  const std::string copy = paths::set_aside(last.epoch, paths::kState);
  XLFS_TRY(using_ballast(drive,
                         [&] { return write_twin_file(drive, copy, kStateKind, last.encode()); }));
  for (const char* path : {paths::kLogs, paths::kStaged, paths::kPending, paths::kTrash}) {
    if (XLFS_TRY(list_or_empty(drive, path)).empty()) continue;
    std::string target = paths::set_aside(last.epoch, path);
    // An interrupted attempt has already moved the real directory, which must not be replaced.
    if (!XLFS_TRY(list_or_empty(drive, target)).empty()) target += '-' + to_hex(random_bytes(4));
    XLFS_TRY(move_to(drive, path, target));
  }
  return drive.sync(paths::parent_of(copy));
}

}  // namespace

std::string DriveState::encode() const {
  Encoder out;
  out.bytes(deployment.bytes()).bytes(drive.bytes()).number(epoch).number(applied);
  out.number(journal_mark).number(parity).flag(healing).flag(verified).number(pools_revision);
  out.flag(heal.whole_at.has_value()).number(heal.whole_at.value_or(0)).flag(heal.is_second_round);
  // A shorter path comes earlier, so cutting it only repeats some work.
  out.bytes(std::string_view(heal.next_path).substr(0, kMaxHealPathBytes));
  return out.number(heal.keys_done).number(heal.bytes_done).take();
}

Result<DriveState> DriveState::decode(std::string_view bytes) {
  Decoder in(bytes);
  DriveState state{in.uuid(),   in.uuid(),   in.number(), in.number(),
                   in.number(), in.number(), in.flag(),   in.flag()};
  // Earlier releases wrote no more.
  if (!in.at_end()) {
    state.pools_revision = in.number();
    const bool catches_up = in.flag();
    state.heal = {in.number(), in.flag(), in.string(), in.number(), in.number()};
    if (!catches_up) state.heal.whole_at.reset();
  }
  if (in.ok()) return state;
  return Error(ErrorCode::kCorrupt, "a drive's state is malformed");
}

Result<void> DriveState::write(Drive& target) const {
  return using_ballast(
      target, [&] { return write_twin_file(target, paths::kState, kStateKind, encode()); });
}

Result<DriveState> DriveState::read_last_of(Drive& drive, uint64_t epoch) {
  return decode(
      XLFS_TRY(read_twin_file(drive, paths::set_aside(epoch, paths::kState), kStateKind)));
}

Result<Inspection> Inspection::of(Drive& drive) {
  Inspection found;
  for (const DirectoryEntry& entry : XLFS_TRY(drive.list(""))) {
    if (entry.name != "lost+found" && entry.name != ".minio.sys" && entry.name != paths::kPrivate) {
      found.other_entry = entry.name;
    }
  }
  if (const auto text = read_file(drive, paths::kFormatJson)) {
    const auto format = parse_format_json(*text);
    if (format) {
      found.format = *format;
    } else {
      found.format_error = format.error();
    }
  } else if (!is_absent(text.error())) {
    return text.error();
  }

  const auto list = read_file(drive, paths::kPools);
  const auto pools = list ? PoolRecord::decode(*list) : list.error();
  if (pools.is(ErrorCode::kUnsupported)) found.format_error = pools.error();
  if (pools && (!found.format || found.format->deployment == pools->deployment))
    found.pools = *pools;
  found.was_recovered = drive.stat(paths::kRecovered, Drive::Wait::kAllowed).ok();

  const auto stored = read_twin_file(drive, paths::kState, kStateKind);
  if (stored.is(ErrorCode::kUnsupported)) found.format_error = stored.error();
  if (!stored && stored.error().code != ErrorCode::kCorrupt && !is_absent(stored.error()) &&
      !found.format_error) {
    return stored.error();
  }
  const auto state = stored ? DriveState::decode(*stored) : stored.error();
  if (!state) return found;
  // MinIO keeps xlfs's directory when it formats a drive anew.
  if (found.format && state->deployment != found.format->deployment) return found;
  found.state = *state;
  // Damage to the sentinel is no sign of MinIO, which removes it.
  const auto sentinel = read_file(drive, paths::kSentinel);
  if (!sentinel && !is_absent(sentinel.error())) return sentinel.error();
  found.has_sentinel =
      sentinel && (*sentinel == sentinel_of(state->epoch) || !unwrap_checked("SENT", *sentinel));
  return found;
}

Result<void> prepare_drive(Drive& drive, uint64_t epoch, const Inspection& found) {
  const bool same_epoch = found.state && found.state->epoch == epoch;
  if (found.state && !same_epoch) XLFS_TRY(set_aside(drive, *found.state));
  return using_ballast(drive, [&]() -> Result<void> {
    bool changed = false;
    for (const char* path : {paths::kStaged, paths::kPending, paths::kTrash, paths::kZeros}) {
      if (drive.stat(path, Drive::Wait::kAllowed)) continue;
      changed = XLFS_TRY(make_directories(drive, path));
    }
    if (changed) XLFS_TRY(sync_directories(drive, paths::kPrivate));
    if (same_epoch && found.has_sentinel) return {};
    XLFS_TRY(replace_file(drive, paths::kSentinel, sentinel_of(epoch), Flush::kYes));
    return sync_directories(drive, paths::parent_of(paths::kSentinel));
  });
}

Result<void> write_format(Drive& drive, DriveFormat format, int position) {
  format.position = position;
  XLFS_TRY(replace_file(drive, paths::kFormatJson, to_format_json(format), Flush::kYes));
  return sync_directories(drive, paths::parent_of(paths::kFormatJson));
}

Result<void> check_present(Drive& drive) {
  XLFS_TRY(drive.check_attached());
  XLFS_TRY(drive.stat(paths::kFormatJson, Drive::Wait::kAllowed));
  XLFS_TRY(drive.stat(paths::kState, Drive::Wait::kAllowed));
  return {};
}

}  // namespace xlfs
