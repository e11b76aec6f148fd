#pragma once

#include <set>

#include "engine/api/snapshot.h"
#include "peersync/backup/backup_cipher.h"

namespace xlfs::backup {

// What an operator says of a backup.
struct Settings {
  Address address;
  // 0 for no limit.
  uint64_t bandwidth_bytes_per_s = 0;
  // Empty for all buckets.
  std::set<std::string> buckets;
};

// How far a backup has got.
struct Progress {
  // A bucket is sent whole again if either of these changes.
  struct Bucket {
    Timestamp created_at;
    bool encrypts = false;
    friend bool operator==(const Bucket&, const Bucket&) = default;
  };

  // The last manifest that is known to be stored, its snapshot, and when that was.
  Position position;
  std::optional<Snapshot> snapshot;
  Timestamp stored_at;
  // The buckets that this manifest has.
  std::map<std::string, Bucket> buckets;
  // The paths that could not be read, and that the next run tries again.
  std::set<std::string> unread;
  // The next manifest starts a new chain, since a verification has found damage, and uses none of
  // these objects.
  bool starts_over = false;
  std::set<StoredObject> lost;
};

// What a site keeps of one of its backups.
struct BackupState {
  Settings settings;
  Timestamp added_at;
  Progress progress;
  // Empty until the master key is rotated.
  EarlierKeys earlier_keys;
};

std::string encode(const BackupState& state);
Result<BackupState> decode_backup_state(std::string_view bytes);

}  // namespace xlfs::backup
