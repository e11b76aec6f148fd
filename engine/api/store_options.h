#pragma once

#include <functional>
#include <memory>

#include "engine/api/object.h"

namespace xlfs {

class Drive;

// The key from which all encryption at rest is derived.
struct MasterKey {
  std::string id;
  // 32 bytes.
  std::string secret;
  // The keys that this one has replaced. They open what they have sealed, and seal nothing more.
  std::vector<MasterKey> retired;
};

struct LocalStoreOptions {
  // For new versions, on the pools that were given no parity of their own. Absent: MinIO's default
  // for the number of drives.
  std::optional<int> parity;
  // A drive that makes no progress for this long is taken offline.
  std::chrono::milliseconds drive_timeout = 30s;
  // How long to wait for the lock of a daemon that is exiting.
  std::chrono::milliseconds lock_patience = 2min;
  // If false, the store starts no thread: drives are called one after the other with no timeout,
  // and upkeep happens only in maintain(). This makes a test repeatable.
  bool background = true;
  // The size of new log segments.
  uint64_t log_segment_bytes = 2 * kMiB;
  // The drives are flushed, and the commit log trimmed, when it holds this much.
  uint64_t trim_bytes = 64 * kMiB;
  // Whether to keep files on each drive that are deleted when something else fills it.
  bool ballast = true;
  std::optional<MasterKey> master_key;
  // Every bucket encrypts, whatever its settings. It needs the master key.
  bool encrypts_all = false;
  // If false, drives that MinIO has run on stay as it left them until heal() is called.
  bool heals_minios_drives = true;
  // If false, patches stay as they are.
  bool folds = true;
  // If false, a pool that is being drained keeps its files for now.
  bool drains = true;
  // How long replaced versions are kept, whatever a peer does. This applies to `history_bucket`, or
  // to all buckets if that is empty.
  std::optional<std::chrono::nanoseconds> history;
  std::string history_bucket;
  // Fails if the empty directory `drive` must not be formatted to replace a drive. May be empty.
  std::function<Result<void>(const std::string& drive)> check_may_format;
  // Called when a drain has emptied its pool, which the next opening lets go of. It may be empty,
  // and must not wait for the store.
  std::function<void()> on_pool_emptied;
  // Gives the drive of a name that the list of pools has. If this is empty, names are directories.
  std::function<std::shared_ptr<Drive>(const std::string& name)> find_drive;
};

}  // namespace xlfs
