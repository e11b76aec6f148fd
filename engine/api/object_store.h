#pragma once

#include <optional>

#include "engine/api/batch.h"
#include "engine/api/object.h"
#include "engine/api/record_log.h"
#include "engine/api/write_guard.h"

// The interface between the file system and a store, whether that is local drives or a remote S3
// server. A store holds buckets of keys, and each key has versions whose bytes are immutable parts.
// A writer first stages its parts, and then commits a Batch (batch.h) that names them. A reader
// opens a version, and can then read its parts whatever is committed later. site_store.h and
// shared_store.h add the calls that only one kind of store has.
namespace xlfs {

// Streams one part into the store. The writer is for one thread at a time, but the parts that it
// gives are thread-safe. The shards are deleted some time after the writer and its parts are gone.
class PartWriter {
 public:
  virtual ~PartWriter() = default;
  // `bytes` may have any length.
  virtual Result<void> append(std::string_view bytes) = 0;
  // Gives the whole blocks that the store has so far, as a staged part with an id of its own. The
  // last block that was appended may not be among them yet. Does no I/O.
  virtual PartPtr written() const = 0;
  virtual Result<PartPtr> finish() = 0;
};

struct StageOptions {
  // A part that the new one will share a version with. The parts of a version are laid out alike,
  // and a commit must re-encode those that differ.
  PartPtr like;
  // For a part that already has an id on a peer.
  std::optional<PartId> id;
  // Whether the part may use the space held in reserve, because its bytes were already accepted.
  bool settling = false;

  // Keeps the part encrypted on the drives. A version shares such a part, rather than encrypting it
  // again, if `like` and the fields below match the place that the part gets in the version.
  bool encrypt = false;
  // The part's number in a version whose ETag is "HEX-N". 0 for the one part of any other version.
  uint32_t part_number = 0;
  // All parts of a version have one encryption key. It is the key of `like` if that is encrypted,
  // and otherwise is derived from this name, the same in every run of the daemon. Use a random
  // name, such as an upload's id.
  std::string key_name;
  // How much the writer gathers in memory. A part with another size is only fit to be read back.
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

// The room for files, after parity and the reserve are taken off.
struct Capacity {
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;
  uint64_t total_files = 0;
  uint64_t free_files = 0;
};

// Finds and opens the current versions of keys. Thread-safe.
//
// Keys have no length limit. A missing bucket gives kNoSuchBucket. Hidden entries (see
// RemoveVersion) are in no result. A read during a commit sees each key before or after it.
class StoreReader {
 public:
  virtual ~StoreReader() = default;

  // Sorted by name. Neither call does I/O on local drives.
  virtual Result<std::vector<BucketInfo>> buckets() = 0;
  virtual Result<BucketInfo> bucket(std::string_view name) = 0;

  // The current version, which may be a delete marker. Fails with kNotFound.
  virtual Result<ObjectVersion> stat(std::string_view bucket, std::string_view key) = 0;
  // As stat(), with the bytes.
  virtual Result<std::shared_ptr<const OpenVersion>> open(std::string_view bucket,
                                                          std::string_view key) = 0;

  // Every name directly below `prefix`, which is empty or ends in '/', once each and in any order.
  // To stay cheap, the result includes names for which child() finds nothing live.
  virtual Result<std::vector<std::string>> child_names(std::string_view bucket,
                                                       std::string_view prefix) = 0;
  // A name that no key can have gives an empty Child.
  virtual Result<Child> child(std::string_view bucket, std::string_view prefix,
                              std::string_view name) = 0;
};

// Stages the bytes of new versions, and commits batches. Thread-safe.
class StoreWriter {
 public:
  virtual ~StoreWriter() = default;

  virtual Result<std::unique_ptr<PartWriter>> stage(const StageOptions& options) = 0;
  // A part that is held in memory until it is committed, for small objects. It has no reference().
  virtual PartPtr hold(std::string bytes, std::optional<PartId> id = {}) = 0;
  // Zeros, which take next to no space and are written no sooner than their commit.
  virtual PartPtr zeros(uint64_t size_bytes) = 0;
  // A staged part with the id and bytes of `part`, shared rather than copied where possible.
  virtual Result<PartPtr> restage(const PartPtr& part) = 0;
  // Makes staged parts survive power loss. commit() does this itself.
  virtual Result<void> flush_parts(std::span<const PartPtr> parts) = 0;

  // On success the batch survives power loss and the loss of `parity` drives. After a failure none
  // of the batch is visible, but a crash before the next successful commit may still apply it.
  virtual Result<CommittedBatch> commit(Batch batch) = 0;
  // Says ahead of a commit whether the store would refuse such a write.
  virtual Result<void> check_write(const WriteIntent& intent) = 0;
  // Whether this much more can be stored now: kNoQuorum, kReadOnly or kNoSpace if not. Zero for
  // both asks only about removals, which work on full drives. Cheap enough for every write, and
  // never waits for a drive.
  virtual Result<void> check_room(uint64_t bytes, uint64_t files) = 0;
  virtual Result<Capacity> capacity() = 0;
};

// Keeps the mount's journal, and the staged parts that it names, across a restart. Thread-safe.
class JournalStore {
 public:
  virtual ~JournalStore() = default;

  // The journal is as durable as a commit. It must be destroyed before the store.
  virtual Result<std::unique_ptr<RecordLog>> open_journal() = 0;
  // Reopens a part that was staged before the restart. Unless it is known to have been `flushed`,
  // all of it is verified and bad shards are rebuilt. kCorrupt says that the part did not survive.
  virtual Result<PartPtr> recover_part(std::string_view reference, bool flushed) = 0;
  // Lets go of the parts staged before the restart that were not recovered. Until this is called
  // they are all kept.
  virtual void discard_unrecovered_parts() = 0;
  // From now on no staged part is deleted: the journal is closing while it still names some.
  virtual void preserve_staged_parts() = 0;
};

// What every store that can be mounted has. SiteStore and SharedStore add what only one kind has.
class ObjectStore : public virtual StoreReader, public StoreWriter, public JournalStore {};

}  // namespace xlfs
