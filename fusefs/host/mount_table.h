#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "engine/base/result.h"
#include "fusefs/config/paths.h"

namespace xlfs {

// One line of /proc/self/mountinfo.
struct MountEntry {
  // "MAJOR:MINOR", which bind mounts share.
  std::string device;
  // The directory of the file system that is mounted here: "/" unless it is a bind mount.
  std::string root;
  std::string mountpoint;
  bool is_xlfs = false;
  // Who made a FUSE mount.
  uid_t owner = 0;
};

// In the order of mounting.
Result<std::vector<MountEntry>> read_mount_table();

// The topmost mount that holds `path`, which must be resolved.
Result<MountEntry> mount_holding(const std::string& path);

struct UnmountFlags {
  bool lazy = false;
  bool force = false;
};

// Goes through fusermount3 for users other than root.
Result<void> unmount(const std::string& mountpoint, UnmountFlags flags);

}  // namespace xlfs
