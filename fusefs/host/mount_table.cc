#include "fusefs/host/mount_table.h"

#include <libmount/libmount.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <memory>

namespace xlfs {
namespace {

Result<void> unmount_as_user(const std::string& mountpoint, bool lazy) {
  const std::array<const char*, 5> arguments = {"fusermount3", lazy ? "-uzq" : "-uq", "--",
                                                mountpoint.c_str(), nullptr};
  pid_t child = 0;
  const int failure = posix_spawnp(&child, arguments[0], nullptr, nullptr,
                                   const_cast<char* const*>(arguments.data()), environ);
  if (failure != 0) return system_error(failure, "cannot run fusermount3 (install fuse3)");
  int status = 0;
  if (waitpid(child, &status, 0) == child && status == 0) return {};
  return Error(ErrorCode::kBusy, "cannot unmount ", mountpoint,
               ": it is in use, or another user's");
}

}  // namespace

Result<std::vector<MountEntry>> read_mount_table() {
  const std::unique_ptr<libmnt_table, void (*)(libmnt_table*)> table(
      mnt_new_table_from_file("/proc/self/mountinfo"), mnt_unref_table);
  const std::unique_ptr<libmnt_iter, void (*)(libmnt_iter*)> place(mnt_new_iter(MNT_ITER_FORWARD),
                                                                   mnt_free_iter);
  if (!table || !place) return system_error(errno, "cannot read /proc/self/mountinfo");
  std::vector<MountEntry> entries;
  for (libmnt_fs* line = nullptr; mnt_table_next_fs(table.get(), place.get(), &line) == 0;) {
    const dev_t device = mnt_fs_get_devno(line);
    char* owner = nullptr;
    size_t owner_size = 0;
    mnt_fs_get_option(line, "user_id", &owner, &owner_size);
    entries.push_back({concat(major(device), ':', minor(device)), mnt_fs_get_root(line),
                       mnt_fs_get_target(line),
                       std::string_view(mnt_fs_get_fstype(line)) == "fuse.xlfs",
                       parse_integer<uid_t>({owner, owner_size}).value_or(0)});
  }
  return entries;
}

Result<MountEntry> mount_holding(const std::string& path) {
  MountEntry best;
  for (MountEntry& entry : XLFS_TRY(read_mount_table())) {
    if (is_within(path, entry.mountpoint) && entry.mountpoint.size() >= best.mountpoint.size()) {
      best = std::move(entry);
    }
  }
  return best;
}

Result<void> unmount(const std::string& mountpoint, UnmountFlags flags) {
  if (geteuid() != 0) {
    if (flags.force) return Error(ErrorCode::kNotPermitted, "--force needs root; try --lazy");
    return unmount_as_user(mountpoint, flags.lazy);
  }
  const int bits = UMOUNT_NOFOLLOW | (flags.lazy ? MNT_DETACH : 0) | (flags.force ? MNT_FORCE : 0);
  if (umount2(mountpoint.c_str(), bits) == 0) return {};
  if (errno != EBUSY) return system_error(errno, concat("cannot unmount ", mountpoint));
  return Error(ErrorCode::kBusy, mountpoint,
               " is in use; end the programs that `fuser -vm` lists for it");
}

}  // namespace xlfs
