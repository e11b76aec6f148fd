#include "fusefs/host/mountpoint.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "engine/base/descriptor.h"
#include "fusefs/config/config_file.h"
#include "fusefs/host/mount_table.h"
// This must follow the line above, which defines some of the same names.
#include <linux/fs.h>

namespace xlfs {
namespace {

constexpr mode_t kWriteBits = S_IWUSR | S_IWGRP | S_IWOTH;
constexpr std::chrono::seconds kUnmountPatience(3);

bool daemon_has_died(const std::string& mountpoint) {
  // Unlike stat, this is never answered from the kernel's cache.
  struct statfs status {};
  return is_xlfs_mountpoint(mountpoint) && statfs(mountpoint.c_str(), &status) != 0 &&
         (errno == ENOTCONN || errno == ECONNABORTED);
}

bool fuse_allows_others() {
  const Result<std::string> text = read_text_file("/etc/fuse.conf");
  if (!text) return false;
  const std::vector<std::string_view> lines = split(*text, '\n');
  return std::ranges::any_of(
      lines, [](std::string_view line) { return trim(line) == "user_allow_other"; });
}

Result<void> check_bare_directory(const SiteConfig& config) {
  const std::string& mountpoint = config.mountpoint;
  if (is_xlfs_mountpoint(mountpoint)) {
    return Error(ErrorCode::kBusy, mountpoint,
                 " is already mounted; run `xlfs umount` on it first");
  }
  struct stat status {};
  if (stat(mountpoint.c_str(), &status) != 0) {
    if (errno != ENOENT) return system_error(errno, concat("mountpoint ", mountpoint));
    return invalid("mountpoint ", mountpoint, " does not exist; create it with mkdir");
  }
  if (!S_ISDIR(status.st_mode)) {
    return invalid("mountpoint ", mountpoint, " is not a directory");
  }
  if (geteuid() == 0 || access(mountpoint.c_str(), W_OK | X_OK) == 0) return {};
  if (status.st_uid != geteuid()) {
    return invalid("mountpoint ", mountpoint, " is not yours to write; chown it");
  }
  if (config.guard) return {};
  return invalid("mountpoint ", mountpoint, " is not writable; if an earlier mount guarded ",
                 "it, add the option guard or run `xlfs unguard` on it");
}

// An open mountpoint, which goes on referring to the bare directory after a mount covers it.
class BareDirectory {
 public:
  static Result<BareDirectory> open(const std::string& path) {
    Descriptor directory(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!directory) return system_error(errno, concat("cannot open mountpoint ", path));
    return BareDirectory(std::move(directory), path);
  }

  // Needs root, and a file system that has the flag.
  Result<void> set_immutable(bool wanted) const {
    int flags = 0;
    if (ioctl(directory_.get(), FS_IOC_GETFLAGS, &flags) != 0) return wanted ? failed() : done();
    if (((flags & FS_IMMUTABLE_FL) != 0) == wanted) return {};
    flags ^= FS_IMMUTABLE_FL;
    return ioctl(directory_.get(), FS_IOC_SETFLAGS, &flags) == 0 ? done() : failed();
  }

  Result<void> set_writable(bool wanted) const {
    struct stat status {};
    if (fstat(directory_.get(), &status) != 0) return failed();
    const mode_t mode = wanted ? status.st_mode | S_IWUSR : status.st_mode & ~kWriteBits;
    if (mode == status.st_mode || fchmod(directory_.get(), mode & ALLPERMS) == 0) return {};
    // Nobody can write on a read-only file system either.
    return !wanted && errno == EROFS ? done() : failed();
  }

 private:
  BareDirectory(Descriptor directory, std::string path)
      : directory_(std::move(directory)), path_(std::move(path)) {}

  static Result<void> done() { return {}; }
  Result<void> failed() const {
    return system_error(errno, concat("cannot change the guard on ", path_));
  }

  Descriptor directory_;
  std::string path_;
};

Result<Descriptor> attach(const SiteConfig& config) {
  std::vector<std::string> flags(config.switches.begin(), config.switches.end());
  std::erase(flags, "inode32");
  if (!config.switches.contains("suid")) flags.emplace_back("nosuid");
  if (!config.switches.contains("dev")) flags.emplace_back("nodev");
  return attach_mount(config.mountpoint, config.source, flags);
}

// The flags of mount(2). Those for suid and dev are set if the switch is off.
constexpr std::array<std::pair<std::string_view, uint64_t>, 6> kKernelSwitches = {
    {{"dev", MS_NODEV},
     {"noatime", MS_NOATIME},
     {"noexec", MS_NOEXEC},
     {"ro", MS_RDONLY},
     {"suid", MS_NOSUID},
     {"sync", MS_SYNCHRONOUS}}};

bool is_mounted_at(const std::string& mountpoint, std::string_view device) {
  const Result<MountEntry> holder = mount_holding(mountpoint);
  return holder && holder->mountpoint == mountpoint && holder->device == device;
}

}  // namespace

bool is_xlfs_mountpoint(const std::string& path) {
  const Result<MountEntry> holder = mount_holding(path);
  return holder && holder->is_xlfs && holder->mountpoint == path;
}

Result<void> check_can_mount(const SiteConfig& config) {
  // A daemon that has been told to stop takes a moment to end its mount.
  const auto end = steady_now() + kUnmountPatience;
  while (!daemon_has_died(config.mountpoint)) {
    const Result<void> bare = check_bare_directory(config);
    if (bare) break;
    // The mount may have gone between any two of those checks.
    const bool may_pass = bare.is(ErrorCode::kBusy, ErrorCode::kIo);
    if (!may_pass || steady_now() > end) return bare;
    std::this_thread::sleep_for(20ms);
  }

  if (access("/dev/fuse", R_OK | W_OK) != 0) {
    return system_error(errno, "mounting needs /dev/fuse (load the fuse module, or allow access)");
  }
  if (geteuid() != 0 && config.switches.contains("allow_other") && !fuse_allows_others()) {
    return invalid("allow_other needs root, or the line user_allow_other in /etc/fuse.conf");
  }
  return {};
}

Result<std::vector<std::string>> guard_mountpoint(const std::string& mountpoint) {
  std::vector<std::string> warnings;
  if (is_xlfs_mountpoint(mountpoint)) return warnings;
  const BareDirectory bare = XLFS_TRY(BareDirectory::open(mountpoint));
  if (std::error_code error; !std::filesystem::is_empty(mountpoint, error) && !error) {
    warnings.push_back(concat(mountpoint,
                              " holds files that were written while nothing was mounted there; ",
                              "the mount hides them"));
  }
  if (geteuid() == 0) {
    const Result<void> immutable = bare.set_immutable(true);
    if (immutable) return warnings;
    warnings.push_back(concat(immutable.error().message,
                              "; while nothing is mounted, it keeps out all users but root"));
  }
  XLFS_TRY(bare.set_writable(false));
  return warnings;
}

Result<void> remove_guard(const std::string& mountpoint) {
  if (is_xlfs_mountpoint(mountpoint)) {
    return Error(ErrorCode::kBusy, mountpoint, " is mounted; run `xlfs umount` on it first");
  }
  const BareDirectory bare = XLFS_TRY(BareDirectory::open(mountpoint));
  XLFS_TRY(bare.set_immutable(false));
  return bare.set_writable(true);
}

Result<Descriptor> attach_at_mountpoint(const SiteConfig& config, const Logger& logger) {
  // The stale mount is removed only now, because it keeps writes out of the bare directory.
  if (daemon_has_died(config.mountpoint)) {
    logger.warn("replacing the stale mount at ", config.mountpoint);
    const Result<void> detached = unmount(config.mountpoint, {.lazy = true});
    if (!detached && is_xlfs_mountpoint(config.mountpoint)) return detached.error();
    if (config.guard) {
      for (const std::string& warning : XLFS_TRY(guard_mountpoint(config.mountpoint))) {
        logger.warn(warning);
      }
    }
  }

  if (!config.guard || geteuid() == 0) return attach(config);

  // fusermount3 mounts only where its user may write.
  const BareDirectory bare = XLFS_TRY(BareDirectory::open(config.mountpoint));
  XLFS_TRY(bare.set_writable(true));
  Result<Descriptor> mount = attach(config);
  XLFS_TRY(bare.set_writable(false));
  return mount;
}

std::string changeable_switches(const SiteConfig& config) {
  std::string names;
  for (const auto& [name, flag] : kKernelSwitches) {
    if (config.switches.contains(name)) names += concat(names.empty() ? "" : ",", name);
  }
  return names;
}

Result<void> change_switches(const SiteConfig& config, std::string_view device) {
  if (!is_mounted_at(config.mountpoint, device)) return {};
  uint64_t flags = MS_REMOUNT | MS_RELATIME | MS_NODEV | MS_NOSUID;
  for (const auto& [name, flag] : kKernelSwitches)
    flags ^= config.switches.contains(name) ? flag : 0;
  if (mount(nullptr, config.mountpoint.c_str(), nullptr, flags, nullptr) == 0) return {};
  if (errno == EBUSY)
    return Error(ErrorCode::kBusy,
                 "the mount cannot become read-only while files are open for writing");
  return system_error(errno, "cannot change the mount's switches");
}

void detach_mount(const std::string& mountpoint, std::string_view device) {
  // If this fails, the next mount there replaces the stale one.
  if (is_mounted_at(mountpoint, device)) std::ignore = unmount(mountpoint, {.lazy = true});
}

}  // namespace xlfs
