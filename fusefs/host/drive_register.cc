#include "fusefs/host/drive_register.h"

#include <unistd.h>

#include <algorithm>
#include <map>

#include "engine/base/codec.h"
#include "engine/base/digest.h"
#include "engine/drive/checked_file.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"
#include "engine/drive/posix_drive.h"
#include "fusefs/host/environment.h"
#include "fusefs/host/mount_table.h"

namespace xlfs {
namespace {

constexpr std::string_view kRecordKind = "DRIV";

std::string record_name_of(const std::string& drive) {
  return to_hex(sha256(drive).substr(0, 16));
}

bool has_format(const std::string& drive) {
  return access(paths::join(drive, paths::kFormatJson).c_str(), F_OK) == 0;
}

Result<void> write_records(const std::string& place,
                           const std::map<std::string, std::string>& mounts) {
  const std::shared_ptr<Drive> directory = make_posix_drive(place);
  XLFS_TRY(directory->attach(true));
  for (const auto& [drive, mountpoint] : mounts) {
    const std::string name = record_name_of(drive);
    XLFS_TRY(write_file(*directory, name + ".new",
                        wrap_checked(kRecordKind, Encoder().bytes(drive).bytes(mountpoint).str()),
                        Flush::kYes));
    XLFS_TRY(directory->rename(name + ".new", name));
  }
  return directory->sync("");
}

}  // namespace

DriveRegister::DriveRegister(const SiteConfig& config)
    : drives_(config.drives), may_format_(config.format) {
  // An account without a home of its own can still be given a cache_dir.
  for (const Result<std::string>& parent :
       {usual_state_directory(),
        config.cache_dir.empty() ? usual_cache_directory() : config.cache_dir}) {
    if (parent && (config.mountpoint.empty() || !is_within(*parent, config.mountpoint)))
      places_.push_back(*parent + "/drives");
  }
}

bool DriveRegister::finds_site() const {
  return std::ranges::any_of(
      drives_, [](const std::string& drive) { return has_format(drive) || errno != ENOENT; });
}

Result<std::optional<std::string>> DriveRegister::last_mount_of(const std::string& drive) const {
  for (const std::string& place : places_) {
    const std::shared_ptr<Drive> directory = make_posix_drive(place);
    const auto attached = directory->attach(false);
    // This account cannot have written a record to a place that it cannot reach.
    if (attached.is(ErrorCode::kAccessDenied)) continue;
    const auto bytes = attached ? read_file(*directory, record_name_of(drive)) : attached.error();
    if (!bytes && (is_absent(bytes.error()) || bytes.is(ErrorCode::kAccessDenied))) continue;
    if (!bytes) return bytes.error();
    const auto record = unwrap_checked(kRecordKind, *bytes);
    Decoder in(record ? *record : "");
    return std::optional(in.bytes() == drive ? in.string() : "");
  }
  return std::nullopt;
}

Result<void> DriveRegister::check_may_start_anew() const {
  for (const std::string& drive : drives_) {
    if (may_format_ || !XLFS_TRY(last_mount_of(drive))) continue;
    return invalid(drive, " held a site, and now no drive does; mount the disks, or add the ",
                   "option format to start a new, empty site");
  }
  return {};
}

Result<void> DriveRegister::check_may_fill(const std::string& drive) const {
  if (may_format_) return {};
  const std::string now = XLFS_TRY(mount_holding(drive)).mountpoint;
  const std::optional<std::string> last = XLFS_TRY(last_mount_of(drive));
  bool lacks_disk = last && *last != now && is_within(*last, now);
  // Without a record, assume that the drive is a mountpoint of its own if another drive is.
  for (const std::string& other :
       last.value_or("").empty() ? drives_ : std::vector<std::string>()) {
    lacks_disk = lacks_disk || (now != drive && XLFS_TRY(mount_holding(other)).mountpoint == other);
  }
  if (!lacks_disk) return {};
  return invalid(drive, " is empty, and its disk is not mounted; mount that or a new one there, ",
                 "or restart with the option format to fill the bare directory");
}

Result<void> DriveRegister::record() const {
  std::map<std::string, std::string> mounts;
  for (const std::string& drive : drives_) {
    if (!has_format(drive)) continue;
    std::string now = XLFS_TRY(mount_holding(drive)).mountpoint;
    if (XLFS_TRY(last_mount_of(drive)) != now) mounts.emplace(drive, std::move(now));
  }
  if (mounts.empty()) return {};
  Result<void> written = invalid("the mount would hide it");
  for (const std::string& place : places_) {
    if ((written = write_records(place, mounts))) return {};
  }
  return Error(written.error().code, "cannot remember that these drives hold a site (",
               written.error().message, "); set cache_dir to a directory that can be written");
}

}  // namespace xlfs
