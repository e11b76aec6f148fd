#include "fusefs/host/mount_table.h"

#include <spawn.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>
#include <fstream>

#include "engine/base/text.h"

namespace xlfs {
namespace {

// The kernel writes space, tab, newline and backslash as \OOO.
std::string unescape(std::string_view field) {
  std::string text;
  while (!field.empty()) {
    const auto code = field.size() >= 4 && field.front() == '\\'
                          ? parse_integer<uint8_t>(field.substr(1, 3), 8)
                          : std::nullopt;
    text += code ? static_cast<char>(*code) : field.front();
    field.remove_prefix(code ? 4 : 1);
  }
  return text;
}

std::optional<MountEntry> parse_line(std::string_view line) {
  const std::vector<std::string_view> fields = split(line, ' ');
  const auto dash = std::find(fields.begin(), fields.end(), "-");
  if (dash - fields.begin() < 6 || fields.end() - dash < 4) return std::nullopt;
  MountEntry entry{.device = std::string(fields[2]),
                   .root = unescape(fields[3]),
                   .mountpoint = unescape(fields[4]),
                   .is_xlfs = dash[1] == "fuse.xlfs"};
  for (const std::string_view option : split(dash[3], ',')) {
    constexpr std::string_view kOwner = "user_id=";
    if (!option.starts_with(kOwner)) continue;
    entry.owner = parse_integer<uid_t>(option.substr(kOwner.size())).value_or(0);
  }
  return entry;
}

Result<void> unmount_as_user(const std::string& mountpoint, bool lazy) {
  const std::array<const char*, 5> arguments = {"fusermount3", lazy ? "-uzq" : "-uq", "--",
                                                mountpoint.c_str(), nullptr};
  pid_t child = 0;
  const int failure = posix_spawnp(&child, arguments[0], nullptr, nullptr,
                                   const_cast<char* const*>(arguments.data()), environ);
  if (failure != 0) return system_error(failure, "cannot run fusermount3 (install fuse3)");
  int status = 0;
  if (waitpid(child, &status, 0) == child && status == 0) return {};
  return Error{ErrorCode::kBusy,
               concat("cannot unmount ", mountpoint, ": it is in use, or another user's")};
}

}  // namespace

Result<std::vector<MountEntry>> read_mount_table() {
  std::ifstream file("/proc/self/mountinfo");
  if (!file) return system_error(errno, "cannot read /proc/self/mountinfo");
  std::vector<MountEntry> entries;
  for (std::string line; std::getline(file, line);) {
    if (auto entry = parse_line(line)) entries.push_back(std::move(*entry));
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
    if (flags.force) return Error{ErrorCode::kNotPermitted, "--force needs root; try --lazy"};
    return unmount_as_user(mountpoint, flags.lazy);
  }
  const int bits = UMOUNT_NOFOLLOW | (flags.lazy ? MNT_DETACH : 0) | (flags.force ? MNT_FORCE : 0);
  if (umount2(mountpoint.c_str(), bits) == 0) return {};
  if (errno != EBUSY) return system_error(errno, concat("cannot unmount ", mountpoint));
  return Error{ErrorCode::kBusy,
               concat(mountpoint, " is in use; end the programs that `fuser -vm` lists for it")};
}

}  // namespace xlfs
