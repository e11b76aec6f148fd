#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/api/activity.h"
#include "engine/base/descriptor.h"
#include "engine/base/histogram.h"
#include "engine/base/logger.h"
#include "engine/base/result.h"
#include "fusefs/cache/inode_index.h"

namespace xlfs {

struct FileSystem;

// Has the kernel make a mount of the type fuse.xlfs, and gives the descriptor for its requests.
// `source` is what df shows. The flags are such as allow_other, ro, noexec, suid and dev.
Result<Descriptor> attach_mount(const std::string& mountpoint, const std::string& source,
                                const std::vector<std::string>& flags);

struct MountOptions {
  // An absolute path.
  std::string mountpoint;
  // If this is set, st_ino is the small_number() that it gives.
  InodeIndex* inode32 = nullptr;
  // updatedb is refused the listing of the root.
  bool keeps_updatedb_out = false;
  // May be null.
  ActivityWatch* activity = nullptr;
  // The last serving process crashed or hung, rather than being stopped or killed.
  bool follows_fault = false;
  // May be empty. It is called when the kernel can be told what to forget, before any call is
  // served.
  std::function<void()> before_serving;
  // Takes the mount away, if it is still there when it ends.
  std::function<void()> detach;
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
  // Returns once the mountpoint answers. If the files' kept memory is inherited, `device` is the
  // last serving process's. `files` and `logger` must outlive the mount.
  static Result<std::unique_ptr<Mount>> start(Descriptor device, FileSystem& files,
                                              const MountOptions& options, const Logger& logger);
  // Detaches the mount if it is still there, and ends the threads.
  virtual ~Mount() = default;
  // A descriptor that becomes readable when someone has unmounted the file system.
  virtual int ended_fd() const = 0;

  // For each kind of request, such as "lookup": how many were served, and how long they took.
  virtual std::vector<std::pair<std::string_view, LatencyCounts>> latencies() const = 0;
  // For a watchdog: fails if the tree's lock cannot be had within about a second, or no thread is
  // left to take requests. Calls that wait for a store or a peer do not count as a hang.
  virtual Result<void> check_alive() = 0;

  // The calls that have been in progress for at least that long.
  virtual std::vector<Act> calls_slower_than(std::chrono::nanoseconds time) = 0;

  // Leaves all calls to the next serving process, those in progress too. This one must then exit
  // without destroying the mount.
  virtual void hand_over() = 0;
};

}  // namespace xlfs
