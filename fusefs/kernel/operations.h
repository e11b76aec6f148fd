#pragma once

#include <atomic>
#include <memory>

#include "engine/base/logger.h"
#include "fusefs/cache/inode_index.h"
#include "fusefs/kernel/open_directories.h"
#include "fusefs/posix/file_system.h"

struct fuse_lowlevel_ops;

namespace xlfs {

// The user data of a session that is served by fuse_operations().
struct OperationContext {
  FileSystem& files;
  const Logger& logger;
  InodeIndex* inode32 = nullptr;
  bool keeps_updatedb_out = false;
  // Setting this ends the calls that wait for a peer or a server.
  std::atomic<bool> stopping = false;
  // Answers no longer reach the kernel.
  std::atomic<bool> is_handing_over = false;
  // Each call that another thread has yet to answer holds a copy, so that unmounting can wait for
  // it.
  std::shared_ptr<void> unanswered;

  // The cursors are owned here, since the kernel sends no releasedir when its connection is cut.
  OpenDirectories directories{files.memory};
};

const fuse_lowlevel_ops& fuse_operations();

}  // namespace xlfs
