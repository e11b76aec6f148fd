#include "fusefs/history/own_files.h"

#include <algorithm>

#include "fusefs/mapping/acl.h"
#include "fusefs/mapping/inode_number.h"
#include "fusefs/posix/file_system.h"

namespace xlfs {
namespace {

Error not_own_file() {
  return Error(
      ErrorCode::kAccessDenied,
      "that is no file of yours with a history. Copy a directory back from .at/, or try sudo");
}

// An object without an owner is nobody's.
Attributes recorded_attributes(const ObjectVersion& version) {
  return read_attributes(&version, false, {.uid = static_cast<uid_t>(-1)});
}

// The extended attributes that only root can set.
Metadata privileged_xattrs(Metadata xattrs) {
  std::erase_if(xattrs, [](const auto& field) {
    return field.first.starts_with("user.") || field.first == kAccessAcl;
  });
  return xattrs;
}

}  // namespace

Result<KeyScope> OwnFiles::locate(std::string_view path) {
  auto place = volume_.locate(path);
  return place && !place->is_prefix ? place : not_own_file();
}

bool OwnFiles::may_use(const KeyScope& file, const ObjectVersion& version, bool restores) const {
  const std::string path = concat(file.bucket, '/', file.key);
  return !version.delete_marker && recorded_attributes(version).uid == caller_.uid &&
         volume_.files().lookups.check_versions(caller_, path, inode_of(path, &version), restores);
}

Result<std::vector<ObjectVersion>> OwnFiles::versions(const KeyScope& file) {
  auto all = history_.versions(file);
  if (!all) return not_own_file();
  std::erase_if(*all, [&](const ObjectVersion& version) {
    return !version.delete_marker && !may_use(file, version, false);
  });
  return std::ranges::all_of(*all, &ObjectVersion::delete_marker) ? not_own_file() : all;
}

Result<RestoreReport> OwnFiles::restore(const KeyScope& file, const VersionId& id) {
  return history_.restore_version(
      file, id, [&](const ObjectVersion& then, const ObjectVersion& now) -> Result<void> {
        if (!may_use(file, then, true)) return not_own_file();
        const Attributes old = recorded_attributes(then);
        const Attributes present =
            now.delete_marker ? Attributes{.gid = caller_.gid} : recorded_attributes(now);
        const bool is_plain = (S_ISREG(old.mode) || S_ISLNK(old.mode)) &&
                              (old.mode & (S_ISUID | S_ISGID)) == 0 &&
                              !old.xattrs.contains("security.capability");
        const bool keeps_labels =
            now.delete_marker || privileged_xattrs(old.xattrs) == privileged_xattrs(present.xattrs);
        if (is_plain && keeps_labels &&
            (old.gid == present.gid || caller_.is_in_group(old.gid) == true))
          return {};
        return Error(ErrorCode::kAccessDenied,
                     "only root can give a file that version's group, mode or security attributes; "
                     "copy it from .at/ instead");
      });
}

}  // namespace xlfs
