#pragma once

#include "engine/api/object_store.h"
#include "engine/api/snapshot.h"

namespace xlfs {

// Lists in S3's order. Keys with keys::kRecordPrefix are included; callers hide them.
struct ListQuery {
  std::string bucket;
  std::string prefix;
  // Empty for a recursive listing.
  std::string delimiter;
  // Starts after this key or common prefix or, given `after_version`, after that version of it.
  std::string after_key;
  std::optional<VersionId> after_version;
  // All versions and delete markers, newest first, rather than live current versions. A directory
  // marker gives only its present state, which may be a tombstone.
  bool all_versions = false;
  size_t limit = 1000;
};

struct ListEntry {
  std::string key;
  // Absent for a common prefix.
  std::optional<ObjectVersion> version;
  bool is_current = false;
};

struct ListPage {
  std::vector<ListEntry> entries;
  bool truncated = false;
};

// Reads the earlier versions of keys as well as the current ones. Thread-safe.
class StoreHistory : public virtual StoreReader {
 public:
  using StoreReader::child;
  using StoreReader::open;
  using StoreReader::stat;

  // The given version, or else the current one. An id is also looked for in the key's shadows, and
  // gives kNoSuchVersion if it is not found.
  virtual Result<ObjectVersion> stat(std::string_view bucket, std::string_view key,
                                     std::optional<VersionId> id) = 0;
  virtual Result<std::shared_ptr<const OpenVersion>> open(std::string_view bucket,
                                                          std::string_view key,
                                                          std::optional<VersionId> id) = 0;
  // As child_names(), for a caller that does not look into the past. It usually leaves out the
  // names that are not live, and takes far less time.
  virtual Result<std::vector<std::string>> live_names(std::string_view bucket,
                                                      std::string_view prefix) = 0;
  // The child as it was at the moment `at`, or as it is now if that is empty.
  virtual Result<Child> child(std::string_view bucket, std::string_view prefix,
                              std::string_view name, std::optional<Moment> at) = 0;
  // Newest first; empty for an unknown key. Includes a directory marker's earlier states.
  virtual Result<std::vector<ObjectVersion>> versions(std::string_view bucket,
                                                      std::string_view key) = 0;
  virtual Result<ListPage> list(const ListQuery& query) = 0;
  // Never null. Does no I/O.
  virtual Snapshots snapshots() = 0;
};

// Encrypts the bytes that the journal holds with the site's master key. Thread-safe.
class StoreKeys {
 public:
  virtual ~StoreKeys() = default;

  // Whether the site has a master key.
  virtual bool can_encrypt() const = 0;
  // kUnsupported says that the master key is missing, or is not the one that encrypted the record.
  virtual Result<std::string> encrypt_record(std::string_view bytes) = 0;
  virtual Result<std::string> decrypt_record(std::string_view bytes) = 0;
};

// The store of a site. Every write to it passes through this process. Thread-safe.
class SiteStore : public ObjectStore, public StoreHistory, public StoreKeys {
 public:
  // The listener must be removed before it dies. Removal waits for calls in progress.
  virtual void add_listener(ChangeListener& listener) = 0;
  virtual void remove_listener(ChangeListener& listener) = 0;
  // check_write() asks the guards. So does commit(), for each operation of a client or a peer, with
  // the operation's key locked. A guard must be removed before it is destroyed, and removal waits
  // for calls in progress.
  virtual void add_guard(WriteGuard& guard) = 0;
  virtual void remove_guard(WriteGuard& guard) = 0;
  // The last Batch::journal_mark that was committed, or 0.
  virtual uint64_t journal_mark() = 0;
  // Changes the site's snapshots while no other batch is under way. `edit` gets the list and the id
  // of the batch that will store it, and must not commit. Nothing is stored if it changes nothing.
  // Fails with kLocked if the change would shorten a lock.
  using SnapshotEdit = std::function<Result<void>(std::vector<Snapshot>&, BatchId batch)>;
  virtual Result<void> edit_snapshots(const SnapshotEdit& edit) = 0;
};

}  // namespace xlfs
