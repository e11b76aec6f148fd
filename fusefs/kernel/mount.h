#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/base/histogram.h"
#include "engine/base/logger.h"
#include "engine/base/result.h"
#include "fusefs/cache/inode_index.h"

namespace xlfs {

struct FileSystem;

struct MountOptions {
  // An absolute path.
  std::string mountpoint;
  // What df and /proc/mounts show. The type is fuse.xlfs.
  std::string source;
  // Flags for the kernel, one each: allow_other, ro, noexec, suid, dev and the like.
  std::vector<std::string> flags;
  // If this is set, st_ino is the small_number() that it gives.
  InodeIndex* inode32 = nullptr;
};

// A file system attached to the kernel, and served on threads of its own.
//
// The Dispatcher reads FUSE requests and runs them on its threads. operations.cc only translates:
// it turns each request into a call of FileSystem, and answers it exactly once, with an errno if it
// failed. An fsync that waits for a peer is answered later, from another thread. The kernel checks
// permissions, keeps file locks, and caches names, attributes and pages. When another writer
// changes the store, the Invalidator tells the kernel what to forget.
class Mount {
 public:
  // Returns once the mountpoint answers. `files` and `logger` must outlive the mount.
  static Result<std::unique_ptr<Mount>> start(FileSystem& files, const MountOptions& options,
                                              const Logger& logger);
  // Detaches the mount if it is still there, and ends the threads.
  virtual ~Mount() = default;
  // A descriptor that becomes readable when someone has unmounted the file system.
  virtual int ended_fd() const = 0;

  // For each kind of request, such as "lookup": how many were served, and how long they took.
  virtual std::vector<std::pair<std::string_view, LatencyCounts>> latencies() const = 0;
  // For a watchdog: fails if the tree's lock cannot be had within about a second, or no thread is
  // left to take requests. Calls that wait for a store or a peer do not count as a hang.
  virtual Result<void> check_alive() = 0;
};

}  // namespace xlfs
