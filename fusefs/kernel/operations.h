#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "engine/base/logger.h"
#include "fusefs/cache/inode_index.h"
#include "fusefs/posix/file_system.h"

struct fuse_lowlevel_ops;

namespace xlfs {

// The user data of a session that is served by fuse_operations().
struct OperationContext {
  FileSystem& files;
  const Logger& logger;
  InodeIndex* inode32 = nullptr;
  // Ends the calls that wait for a peer or a server.
  std::atomic<bool> stopping = false;
  // Each call that is still to be answered from another thread holds a copy.
  std::shared_ptr<void> unanswered;

  // Owned here, since the kernel releases nothing when it is cut off.
  std::mutex cursors_mutex;
  std::unordered_map<uint64_t, DirectoryCursor> cursors;
  uint64_t last_cursor = 0;
};

const fuse_lowlevel_ops& fuse_operations();

}  // namespace xlfs
