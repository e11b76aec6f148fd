#pragma once

#include <optional>

#include "engine/api/batch.h"
#include "engine/api/object.h"
#include "engine/api/record_log.h"
#include "engine/api/write_guard.h"

namespace xlfs {

// Streams one part into the store. For one thread at a time; the parts that it gives are for any.
// Its shards are deleted some time after the writer and all those parts are gone.
class PartWriter {
 public:
  virtual ~PartWriter() = default;
  // Takes any length.
  virtual Result<void> append(std::string_view bytes) = 0;
  // The whole blocks that the store has so far, which may be one fewer than were appended, as a
  // staged part with an id of its own. Does no I/O.
  virtual PartPtr written() const = 0;
  virtual Result<PartPtr> finish() = 0;
};

struct StageOptions {
  // A part that the new one will share a version with. The parts of a version are laid out alike,
  // and a commit must re-encode those that differ.
  PartPtr like;
  // For a part that already has an id on a peer.
  std::optional<PartId> id;
  // Whether it may use the space held in reserve, because its bytes were already accepted.
  bool settling = false;

  // Keeps its bytes encrypted on the drives. A version shares such a part, rather than encrypting
  // it again, if the fields below and `like` foretold its place there.
  bool encrypt = false;
  // Its number in a version whose ETag is "HEX-N". 0 for the one part of any other version.
  uint32_t part_number = 0;
  // The parts of a version have one key: that of `like` if it is encrypted, else the one that this
  // name stands for, in any run of the daemon. Use a random name, such as an upload's id.
  std::string key_name;
  // How much the writer gathers in memory. A part with another size is only good to be read back.
  uint64_t block_bytes = kBlockBytes;
};

// What one name below a prefix stands for. Both an object and a directory may have it.
struct Child {
  // The current version of PREFIX + NAME, unless that is a delete marker.
  std::optional<ObjectVersion> object;
  // Whether PREFIX + NAME + "/" has a live marker or a live descendant.
  bool is_directory = false;
  // That directory's marker or, if descendants outlived the marker, its last live state.
  std::optional<ObjectVersion> marker;
};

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

// After parity, and less what is held in reserve.
struct Capacity {
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;
  uint64_t total_files = 0;
  uint64_t free_files = 0;
};

// The seam between the file system and its storage. Thread-safe.
//
// Keys have no length limit. A missing bucket gives kNoSuchBucket. Hidden entries (see
// RemoveVersion) are in no result. A read during a commit sees each key before or after it.
class ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  // Sorted by name. Neither call does I/O on local drives.
  virtual Result<std::vector<BucketInfo>> buckets() = 0;
  virtual Result<BucketInfo> bucket(std::string_view name) = 0;

  // The given version, or else the current one. Either may be a delete marker. Fails with
  // kNoSuchVersion or kNotFound. An id is also looked for in the key's shadows.
  virtual Result<ObjectVersion> stat(std::string_view bucket, std::string_view key,
                                     std::optional<VersionId> id = {}) = 0;
  // As stat(), with the bytes.
  virtual Result<std::shared_ptr<const OpenVersion>> open(std::string_view bucket,
                                                          std::string_view key,
                                                          std::optional<VersionId> id = {}) = 0;
  // Newest first; empty for an unknown key. Includes a directory marker's earlier states.
  virtual Result<std::vector<ObjectVersion>> versions(std::string_view bucket,
                                                      std::string_view key) = 0;
  virtual Result<ListPage> list(const ListQuery& query) = 0;

  // Every name directly below `prefix`, which is empty or ends in '/', once each and in any order.
  // Cheap, so it includes names that child() finds to be dead.
  virtual Result<std::vector<std::string>> child_names(std::string_view bucket,
                                                       std::string_view prefix) = 0;
  // As it is now, or as it was then. A name that no key can have gives an empty Child.
  virtual Result<Child> child(std::string_view bucket, std::string_view prefix,
                              std::string_view name, std::optional<Moment> at = {}) = 0;

  virtual Result<std::unique_ptr<PartWriter>> stage(const StageOptions& options) = 0;
  // A part held in memory until it is committed, for small objects. It has no reference.
  virtual PartPtr hold(std::string bytes, std::optional<PartId> id = {}) = 0;
  // Zeros, which take next to no space and are written no sooner than their commit.
  virtual PartPtr zeros(uint64_t size_bytes) = 0;
  // A staged part with the id and bytes of `part`, shared rather than copied where possible.
  virtual Result<PartPtr> restage(const PartPtr& part) = 0;
  // Makes staged parts survive power loss. commit() does this itself.
  virtual Result<void> flush_parts(std::span<const PartPtr> parts) = 0;

  // On success the batch survives power loss and the loss of `parity` drives. After a failure
  // nothing of it is visible; a crash before the next successful commit may still bring it about.
  virtual Result<CommittedBatch> commit(Batch batch) = 0;
  // The listener must be removed before it dies. Removal waits for calls in progress.
  virtual void add_listener(ChangeListener& listener) = 0;
  virtual void remove_listener(ChangeListener& listener) = 0;

  // commit() asks the guards about each operation of a client or a peer, with its key locked. A
  // guard must be removed before it dies. Removal waits for calls in progress.
  virtual void add_guard(WriteGuard& guard) = 0;
  virtual void remove_guard(WriteGuard& guard) = 0;
  // Asks them ahead of a commit, and gives the first refusal.
  virtual Result<void> check_write(const WriteIntent& intent) = 0;

  // Whether the store has a master key.
  virtual bool can_encrypt() const = 0;
  // For bytes that the journal holds. kUnsupported says that the key is missing or another.
  virtual Result<std::string> encrypt_record(std::string_view bytes) = 0;
  virtual Result<std::string> decrypt_record(std::string_view bytes) = 0;

  // Whether this much more can be stored now: kNoQuorum, kReadOnly or kNoSpace if not. Zero for
  // both asks only about removals, which work on full drives. Cheap enough for every write, and
  // never waits for a drive.
  virtual Result<void> check_room(uint64_t bytes, uint64_t files) = 0;
  virtual Result<Capacity> capacity() = 0;

  // The mount's journal, as durable as a commit. It must die before the store.
  virtual Result<std::unique_ptr<RecordLog>> open_journal() = 0;
  // The last Batch::journal_mark that was committed, or 0.
  virtual uint64_t journal_mark() = 0;
  // A part that was staged before the restart. If it was not known to be flushed, all of it is
  // verified, and bad shards are rebuilt; kCorrupt says that it did not survive.
  virtual Result<PartPtr> recover_part(std::string_view reference, bool flushed) = 0;
  // Lets go of the parts staged before the restart that were not recovered. Until this is called
  // they are all kept.
  virtual void discard_unrecovered_parts() = 0;
  // From now on no staged part is deleted: the journal is closing while it still names some.
  virtual void preserve_staged_parts() = 0;
};

}  // namespace xlfs
