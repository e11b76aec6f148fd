#pragma once

#include <functional>
#include <optional>
#include <variant>

#include "engine/api/object.h"

namespace xlfs {

// The identity that a version was given on the site that made it.
struct Replica {
  VersionId id;
  Timestamp stamp;
};

// Says that the parts of a PutVersion are those of a patch. The put fails with kStale if a base is
// neither in the key nor among `sources`, or if only one of it and the patch is encrypted.
struct Patch {
  uint64_t size_bytes = 0;
  uint64_t data_bytes = 0;
  std::vector<ContentId> bases;
  // Open versions, of any keys, that are those bases or build on them. A base needs none if it is
  // an older version of the same key, and larger than kMaxInlineBytes or itself a patch.
  std::vector<std::shared_ptr<const OpenVersion>> sources;
};

// A version up to this size may be kept inside xl.meta.
constexpr uint64_t kMaxInlineBytes = 256 * kKiB;

// Adds a version, or replaces the null version where versioning is not on. Its stamp is the later
// of `written_at` and the key's newest stamp + 1 ns.
//
// A replica keeps its id and stamp, takes its place in the history by stamp, and is owed to no
// peer. Nothing changes if the key already has the replica, or has a newer null version than it.
//
// A key that ends in '/' is a directory marker. It is always the null version, and where versioning
// is on its earlier states are kept inside it. A replica of a marker is merged with the local one:
// atime, mtime and ctime come from the later write, and the other attributes from whichever side
// changed them last.
//
// A version without a retention of its own gets the bucket's default, unless it is a replica, a
// directory marker, a record or a checkpoint.
struct PutVersion {
  std::string bucket;
  std::string key;
  Timestamp written_at;
  // Any parts of this store, which are shared rather than copied if possible. Empty for no bytes.
  std::vector<PartPtr> parts;
  // Empty for 1, 2, 3 and so on.
  std::vector<uint32_t> part_numbers;
  // Instead of `parts`: takes that version's bytes, and the system metadata that describes them.
  std::shared_ptr<const OpenVersion> same_bytes_as;
  // Must hold keys::kEtag.
  Metadata user;
  Metadata system;
  std::optional<Replica> replica;
  // Sees the current version, or null, with the key locked. An error fails the whole batch.
  std::function<Result<void>(const ObjectVersion* current)> precondition;
  // Asks for SSE-S3, which a bucket that encrypts applies anyway. The parts may be plain or
  // encrypted, and are rewritten if their form does not fit. kUnsupported without a master key.
  bool encrypt = false;
  std::optional<Patch> patch;
  // As ObjectVersion::content. A patch needs one.
  ContentId content;
};

// S3's DELETE: adds a delete marker, or removes the null version where versioning is off. For a
// directory marker the delete marker is a null version, its tombstone.
struct DeleteKey {
  std::string bucket;
  std::string key;
  Timestamp written_at;
  // For the delete marker.
  Metadata system;
  std::optional<Replica> replica;
  // As PutVersion's.
  std::function<Result<void>(const ObjectVersion* current)> precondition;
};

// Removes one version, if it is there. Fails with kLocked if object lock or a snapshot holds it.
struct RemoveVersion {
  std::string bucket;
  std::string key;
  VersionId id;
  // If this is set and the site has peers, the bytes go but a hidden entry stays, marked with the
  // peers that are still to be told. A removal with this unset erases the entry altogether.
  bool tell_peers = true;

  // Where the version stands among the key's visible ones.
  struct Situation {
    Timestamp stamp;
    bool is_current = false;
    bool is_alone = false;
    // Removing it would fail with kLocked.
    bool is_locked = false;
  };
  // May be empty. Runs with the key locked; false makes the operation do nothing.
  std::function<bool(const Situation&)> only_if;
  bool bypass_governance = false;
  // Set for a checkpoint that a later version has replaced. The bucket's default retention, which
  // protects checkpoints from clients, then does not apply. If the checkpoint has a lock of its
  // own, nothing is done.
  bool retires_checkpoint = false;
  // The same batch stores the version, with its lock, under another key, so nothing is destroyed.
  bool is_moved = false;
  // Nothing is done unless the entry is hidden.
  bool only_if_hidden = false;
  // When, and in which term, another site removed it. By default it is removed now.
  std::optional<Timestamp> removed_at;
  std::optional<TermId> term;
  // For keys::kReplacedAt on the hidden entry.
  std::optional<Timestamp> replaced_at;
  // The peers that are known never to have been offered the version, and so need not be told.
  std::vector<Uuid> spared_peers;
  // The snapshots for which the same batch keeps a copy, and which therefore do not hold it.
  std::vector<Uuid> copied_for;
  // If a snapshot holds the version, it stays, and is covered by a delete marker if it is current.
  bool covers_if_held = false;
};

// Changes the metadata of one version in place, even a hidden one. Does nothing if it is absent. An
// edit that weakens a retention in force fails with kLocked. If a peer makes such an edit, the rest
// of it is applied and the retention stays as it was.
struct UpdateVersion {
  std::string bucket;
  std::string key;
  VersionId id;
  // Runs with the key locked. Only changes to `user` and `system` are kept.
  std::function<void(ObjectVersion&)> edit;
  // Marks the version as owed to each peer again.
  bool tell_peers = false;
  bool bypass_governance = false;
  // May be empty. Sees the version before `edit` does. An error fails the whole batch.
  std::function<Result<void>(const ObjectVersion&)> precondition;
  // If true, `edit` is also run on each earlier state of a directory marker.
  bool edits_earlier_states = false;
};

// Fails with kExists, unless BucketInfo::is_removed. Versioning starts on if the site has a peer.
struct MakeBucket {
  std::string bucket;
  Timestamp created_at;
  // Turns versioning on too.
  bool object_lock = false;
};

// Without `force`, fails with kNotEmpty while any version or delete marker is left, other than
// records, tombstones and hidden entries. With it, fails with kLocked while any version is locked.
//
// A bucket that a snapshot has only gets BucketInfo::is_removed, and loses its settings. It must
// then hold nothing but delete markers and old versions that snapshots show, `force` or not.
struct RemoveBucket {
  std::string bucket;
  bool force = false;
};

// Object lock turns versioning on, and then neither can be turned off: kNotPermitted.
struct SetBucketSetting {
  std::string bucket;
  std::string name;
  BucketSetting setting;
};

using Operation = std::variant<PutVersion, DeleteKey, RemoveVersion, UpdateVersion, MakeBucket,
                               RemoveBucket, SetBucketSetting>;

// Turns versioning on.
SetBucketSetting enable_versioning(std::string bucket, Timestamp now);

enum class Writer : uint8_t {
  // The mount's settler. It is never refused for policy, and may use the space held in reserve.
  kMount,
  // An S3 client, a command or lifecycle.
  kClient,
  kPeer,
  // Bookkeeping that no client sees, such as replication status. Not in the change log.
  kInternal,
};

// Operations that survive a crash all together or not at all. They take effect in order.
struct Batch {
  Writer writer = Writer::kClient;
  std::vector<Operation> operations;
  // If not 0, becomes ObjectStore::journal_mark().
  uint64_t journal_mark = 0;
  // Makes the batch a cut: the store now holds every change that the mount had accepted up to this
  // time. Such a batch may have no operations.
  std::optional<Timestamp> cut;
  // For readers of the change log. It may say who made the call or, for a cut, list the changes
  // left out, as encode_gaps() writes them. Small, and usually empty.
  std::string note;
  // Lets a peer's batch replace keys whose metadata is beyond repair, as other writers always may.
  bool replaces_damage = false;
  // For a batch that a distant program waits for: the commit returns as soon as the batch is
  // durable and can be read, while another thread still writes its keys to the drives.
  bool is_urgent = false;
};

// What one operation did.
struct Change {
  enum class Kind : uint8_t {
    kNothing,
    kVersionAdded,
    kDeleteMarkerAdded,
    kVersionRemoved,
    kVersionUpdated,
    kBucketMade,
    kBucketRemoved,
    kBucketSettingChanged,
  };

  Kind kind = Kind::kNothing;
  std::string bucket;
  // For kBucketSettingChanged, the setting's name.
  std::string key;
  VersionId version;
  // Of the version, or of the change to the bucket.
  Timestamp stamp;
  uint64_t size_bytes = 0;
  // 0 if the version records none.
  InodeNumber inode{};
  // For kVersionAdded and kVersionUpdated. The change log on the drives keeps none for an
  // encrypted version, since it is a digest of the plain bytes.
  std::string etag;
  bool is_encrypted = false;
  // The version has keys::kCheckpoint. Closing its file adds a version that is not a checkpoint.
  bool is_checkpoint = false;
  // What a kVersionUpdated changed.
  bool tags_changed = false;
  bool retention_changed = false;
  bool legal_hold_changed = false;
  // For a version that was added as a patch: PatchSummary::own_bytes.
  std::optional<uint64_t> patch_bytes;
  // Only listeners get these two: the bytes of a version that was added, and those of the finished
  // version that it, or a delete marker, took the place of. Nil if there are none.
  ContentId content;
  ContentId replaced_content;
};

// The note of an internal batch that stores the same bytes in another form. Whoever keeps such a
// version open should open it again, so that the space of the old form is freed.
constexpr std::string_view kFoldNote = "fold";

// A batch as the change log keeps it.
struct CommittedBatch {
  BatchId id{};
  Writer writer = Writer::kClient;
  Timestamp committed_at;
  std::optional<Timestamp> cut;
  // One for each operation, in order.
  std::vector<Change> changes;
  std::string note;
};

class ChangeListener {
 public:
  virtual ~ChangeListener() = default;
  // Runs on the committing thread once the batch can be read, with no store lock held. It may
  // read the store but not commit. Calls for different batches may overlap.
  virtual void on_commit(const CommittedBatch& batch) = 0;
};

}  // namespace xlfs
