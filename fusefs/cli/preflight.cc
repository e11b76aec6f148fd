#include "fusefs/cli/preflight.h"

#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "engine/base/text.h"
#include "fusefs/cli/config_file.h"
#include "fusefs/cli/mount_table.h"
#include "fusefs/cli/root_credentials.h"

namespace xlfs {
namespace {

namespace fs = std::filesystem;

Result<void> check_drives(const SiteConfig& config) {
  const std::vector<std::string>& drives = config.drives;
  if (config.parity && static_cast<size_t>(*config.parity) > drives.size() / 2) {
    return invalid(concat("parity=", *config.parity, " is impossible with ", drives.size(),
                          drives.size() == 1 ? " drive" : " drives", "; the most is ",
                          drives.size() / 2));
  }
  for (const std::string& drive : drives) {
    for (const std::string& other : drives) {
      if (&drive == &other || !is_within(drive, other)) continue;
      return invalid(concat("drive ", drive, drive == other ? " is named twice" : " is inside ",
                            drive == other ? "" : other, "; each needs a directory of its own"));
    }
    for (const std::string* path : {&config.mountpoint, &config.cache_dir, &config.log_file}) {
      if (!is_within(*path, drive)) continue;
      return invalid(concat(*path, " is inside drive ", drive, "; choose a place outside it"));
    }
  }
  return {};
}

bool users_may_allow_others() {
  const Result<std::string> text = read_text_file("/etc/fuse.conf");
  if (!text) return false;
  const std::vector<std::string_view> lines = split(*text, '\n');
  return std::any_of(lines.begin(), lines.end(),
                     [](std::string_view line) { return trim(line) == "user_allow_other"; });
}

Result<void> check_mountpoint(const SiteConfig& config) {
  const std::string& mountpoint = config.mountpoint;
  // The daemon would wait for itself.
  std::vector<std::string> own_paths = config.drives;
  own_paths.insert(own_paths.end(), {config.cache_dir, config.log_file});
  for (const std::string& path : own_paths) {
    if (path.empty() || !is_within(path, mountpoint)) continue;
    return invalid(concat("mounting at ", mountpoint, " would hide ", path, "; mount elsewhere"));
  }

  if (!is_stale_mount(mountpoint)) {
    const MountEntry holder = XLFS_TRY(mount_holding(mountpoint));
    if (holder.is_xlfs && holder.mountpoint == mountpoint) {
      return Error{ErrorCode::kBusy,
                   concat(mountpoint, " is already mounted; run `xlfs umount` on it first")};
    }
    struct stat status {};
    if (stat(mountpoint.c_str(), &status) != 0) {
      if (errno != ENOENT) return system_error(errno, concat("mountpoint ", mountpoint));
      return invalid(concat("mountpoint ", mountpoint, " does not exist; create it with mkdir"));
    }
    if (!S_ISDIR(status.st_mode)) {
      return invalid(concat("mountpoint ", mountpoint, " is not a directory"));
    }
    if (geteuid() != 0 && access(mountpoint.c_str(), W_OK | X_OK) != 0) {
      return invalid(concat("mountpoint ", mountpoint, " is not yours to write; chown it"));
    }
  }

  if (access("/dev/fuse", R_OK | W_OK) != 0) {
    return system_error(errno, "mounting needs /dev/fuse (load the fuse module, or allow access)");
  }
  if (geteuid() != 0 && config.switches.contains("allow_other") && !users_may_allow_others()) {
    return invalid("allow_other needs root, or the line user_allow_other in /etc/fuse.conf");
  }
  return {};
}

// Whether `path` can be written, or made with any missing parents.
Result<void> check_writable(const std::string& path, std::string_view option, bool is_directory) {
  if (path.empty()) return {};
  std::error_code ignored;
  fs::path existing = path;
  if (!is_directory && !fs::exists(existing, ignored)) existing = existing.parent_path();
  while (is_directory && existing != "/" && !fs::exists(existing, ignored)) {
    existing = existing.parent_path();
  }
  if (access(existing.c_str(), W_OK) != 0) return system_error(errno, concat(option, ' ', path));
  const bool should_be_directory = is_directory || existing != path;
  if (fs::is_directory(existing, ignored) == should_be_directory) return {};
  return system_error(should_be_directory ? ENOTDIR : EISDIR, concat(option, ' ', path));
}

}  // namespace

bool is_stale_mount(const std::string& mountpoint) {
  const Result<MountEntry> holder = mount_holding(mountpoint);
  // Unlike stat, this is never answered from the kernel's cache.
  struct statfs status {};
  return holder && holder->is_xlfs && holder->mountpoint == mountpoint &&
         statfs(mountpoint.c_str(), &status) != 0 && (errno == ENOTCONN || errno == ECONNABORTED);
}

Result<ServiceOptions> preflight(const SiteConfig& config) {
  XLFS_TRY(check_drives(config));
  if (!config.mountpoint.empty()) {
    XLFS_TRY(check_mountpoint(config));
  } else if (config.read_only()) {
    return invalid("ro protects a mount, not S3, so `xlfs serve` does not take it");
  }
  XLFS_TRY(check_writable(config.cache_dir, "cache_dir", true));
  XLFS_TRY(check_writable(config.log_file, "log_file", false));

  ServiceOptions options;
  if (!config.listen.empty()) {
    options.root = XLFS_TRY(root_credentials(config.credentials_file, "listen="));
    options.listener = XLFS_TRY(http::Listener::bind_tcp(config.listen));
  }
  return options;
}

}  // namespace xlfs
