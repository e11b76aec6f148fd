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
#include "engine/roster/drive_state.h"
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

// A drive that has lost its .minio.sys is still the site's while it has buckets.
bool holds_site(const std::string& drive) {
  if (has_format(drive) || errno != ENOENT) return true;
  if (access(paths::join(drive, paths::kState).c_str(), F_OK) != 0) return false;
  const std::shared_ptr<Drive> opened = make_posix_drive(drive);
  const auto found = opened->attach(false) ? Inspection::of(*opened) : Inspection();
  return found && !found->is_empty();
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

Result<void> DriveRegister::write_records(const std::string& place,
                                          const std::map<std::string, Record>& records) {
  const std::shared_ptr<Drive> directory = make_posix_drive(place);
  XLFS_TRY(directory->attach(true));
  for (const auto& [drive, record] : records) {
    const std::string name = record_name_of(drive);
    Encoder out;
    out.bytes(drive).bytes(record.mountpoint);
    for (const std::string& successor : record.successors) out.bytes(successor);
    XLFS_TRY(
        write_file(*directory, name + ".new", wrap_checked(kRecordKind, out.str()), Flush::kYes));
    XLFS_TRY(directory->rename(name + ".new", name));
  }
  return directory->sync("");
}

std::vector<std::string> DriveRegister::drives_to_open() const {
  if (may_format_ || drives_.empty() || std::ranges::any_of(drives_, holds_site)) return drives_;
  const auto record = record_of(drives_.front());
  const bool has_moved =
      record && *record && std::ranges::any_of((*record)->successors, holds_site);
  return has_moved ? (*record)->successors : drives_;
}

bool DriveRegister::finds_site() const {
  return std::ranges::any_of(drives_to_open(), holds_site);
}

Result<std::optional<std::string>> DriveRegister::last_mount_of(const std::string& drive) const {
  const std::optional<Record> record = XLFS_TRY(record_of(drive));
  return record ? std::optional(record->mountpoint) : std::nullopt;
}

Result<std::optional<DriveRegister::Record>> DriveRegister::record_of(
    const std::string& drive) const {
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
    if (in.bytes() != drive) return std::optional(Record());
    Record found{in.string()};
    while (!in.at_end()) found.successors.push_back(in.string());
    return std::optional(std::move(found));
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

Result<void> DriveRegister::record(const std::vector<std::string>& in_use) const {
  std::map<std::string, Record> changed;
  const auto note = [&](const std::string& drive, Record now) -> Result<void> {
    if (XLFS_TRY(record_of(drive)) != now) changed.emplace(drive, std::move(now));
    return {};
  };
  for (const std::string& drive : in_use) {
    if (has_format(drive)) XLFS_TRY(note(drive, {XLFS_TRY(mount_holding(drive)).mountpoint}));
  }
  for (const std::string& drive : drives_) {
    if (!contains(in_use, drive)) XLFS_TRY(note(drive, {"", in_use}));
  }
  if (changed.empty()) return {};
  Result<void> written = invalid("the mount would hide it");
  for (const std::string& place : places_) {
    if ((written = write_records(place, changed))) return {};
  }
  return Error(written.error().code, "cannot remember that these drives hold a site (",
               written.error().message, "); set cache_dir to a directory that can be written");
}

}  // namespace xlfs
