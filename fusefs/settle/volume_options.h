#pragma once

#include <sys/types.h>

#include "engine/api/peer_view.h"
#include "engine/api/store_repair.h"
#include "engine/api/usage.h"
#include "engine/base/memory_budget.h"
#include "fusefs/cache/inode_index.h"
#include "fusefs/kept/kept_memory.h"

namespace xlfs {

struct VolumeOptions {
  // If set, this bucket is the root. It must exist.
  std::string bucket;
  // If this is set too, the root is the directory with this prefix.
  std::string prefix;
  // Refuses changes. The journal is still replayed.
  bool read_only = false;
  // New buckets start with versioning on.
  bool version_new_buckets = false;
  // The owner and mask of objects without POSIX metadata.
  uid_t uid = 0;
  gid_t gid = 0;
  mode_t umask = 022;
  // May be null. Must outlive the volume.
  InodeIndex* inode_index = nullptr;
  // Without this nothing is settled, flushed or opened until a call needs it, so a test is
  // repeatable.
  bool timers = true;
  // Writers wait while more than this many bytes, or files, are unsettled.
  uint64_t max_unsettled_bytes = share_of_memory(MemoryUse::kUnsettled);
  size_t max_unsettled_files = 8192;
  // Null for a site that cannot have peers. Must outlive the volume.
  PeerView* peers = nullptr;
  // The deployment id, and how long replaced versions are kept if they expire.
  Uuid site;
  std::optional<std::chrono::nanoseconds> history;
  // If false, a site's store is given whole parts rather than patches.
  bool stores_patches = true;
  // fsync returns when the store holds the data, rather than the journal.
  bool fsync_stores = false;
  // Past this many files and directories in memory, the kernel is asked to forget some.
  size_t max_nodes = 60000;

  // These may be null or empty, and must outlive the volume. If the memory is inherited, the volume
  // goes on where the one before it ended.
  KeptMemory* memory = nullptr;
  const StoreUsage* usage = nullptr;
  StoreRepair* repair = nullptr;
  // The quota that S3's administrator has given a bucket, if any.
  std::function<std::optional<QuotaUse>(std::string_view bucket)> bucket_quota;
};

// A file or directory whose changes cannot be stored.
struct ParkedFile {
  // "BUCKET/KEY".
  std::string path;
  std::string cause;
  Timestamp since;
};

}  // namespace xlfs
