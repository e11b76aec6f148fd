#pragma once

#include "engine/api/snapshot.h"
#include "engine/crypto/key_ring.h"
#include "engine/meta/usage_table.h"
#include "engine/meta/version_view.h"
#include "engine/past/gap_records.h"
#include "engine/read/key_reader.h"

namespace xlfs {

// What the operations of one batch share.
struct PlanContext {
  // New versions are laid out for these drives, until KeyPlacer chooses others.
  const DriveSet& drives;
  const PoolStaging& staging;
  const KeyRing& ring;
  KeyReader& reader;
  Uuid deployment;
  std::vector<Uuid> peers;
  Timestamp now;
  // How many more bytes of new versions the batch may carry in the log.
  uint64_t log_budget_bytes = 0;
  Writer writer = Writer::kInternal;
  TermId term{};
  Snapshots snapshots;
  // For keys::kWrittenAfter. Empty while there is no snapshot.
  std::string written_after;
};

// What a bucket's settings mean for its keys.
struct BucketRules {
  Versioning versioning = Versioning::kOff;
  std::optional<DefaultRetention> default_retention;
  bool encrypts = false;
};

// Fails with kLocked if object lock holds the version. A checkpoint has no retention of its own, so
// that the next version can replace it. Until then `checkpoint_rule` holds the checkpoint.
Result<void> check_destroyable(const StoredVersion& version,
                               const std::optional<DefaultRetention>& checkpoint_rule,
                               Timestamp now, bool bypass_governance);

// The entries of one locked key, as the operations of a batch change them in memory.
class KeyPlan {
 public:
  // Bytes that a new version is to have.
  struct NewData {
    // Set if the bytes travel in the log. Otherwise `parts` fill a data directory beforehand.
    SharedBytes payload;
    std::vector<PartPtr> parts;
  };

  // Decodes the entries of `stored`, except for the last `kept`. The other methods do not see
  // those, so call reach() before each operation. `context` must outlive the plan.
  static Result<KeyPlan> open(PlanContext& context, std::string bucket, std::string key,
                              XlMeta stored, size_t kept);
  // Decodes the kept entries too, if they may matter to an operation with this id or stamp.
  Result<void> reach(const std::optional<VersionId>& id, const std::optional<Timestamp>& stamp);

  Result<Change> put(PutVersion& put, const BucketRules& rules);
  Result<Change> erase(DeleteKey& erase, Versioning versioning);
  Result<Change> remove(const RemoveVersion& remove, const BucketRules& rules);
  Result<Change> update(const UpdateVersion& update);
  // Shows `edit` every entry, supports and hidden ones too. It gives whether it changed the entry,
  // and must leave what the entry means as it is.
  Result<void> edit_entries(const std::function<bool(StoredVersion&)>& edit);
  // The next four are defined in key_plan_patches.cc.
  // As reach(), for the bases that a put builds on.
  Result<void> reach_bases(const PutVersion& put);
  // Gives the patch that `old` has open the bytes of `put`, which must be the same ones in another
  // form. Does nothing if the key no longer has that patch.
  Result<Change> replace_bytes(const ObjectVersion& old, PutVersion put);
  // Call this after the last operation.
  Result<void> drop_unused_supports();
  // The size of the patches that the current version is made of.
  uint64_t unfolded_bytes() const;

  // The next three are for KeyPlacer, which changes how the entries are laid out.
  std::span<StoredVersion> decoded_entries() { return versions_; }
  Result<std::span<StoredVersion>> all_entries();
  // Gives one of those entries the same stored bytes from another source. An entry from before the
  // batch gets a new data directory.
  void set_data(StoredVersion& version, NewData data);

  // These two are defined in batch_plan_mending.cc.
  // Gives the version `old` these parts, which must have the same bytes. Unless it is a patch, they
  // must also have the same ids and sizes. For SSE-C they are the ciphertext. Does nothing if the
  // key no longer has that version.
  Result<Change> mend_bytes(const ObjectVersion& old, std::vector<PartPtr> parts);
  // Call this once the versions that the key had lost are all put back.
  Change finish_restoring();

  // The gap in the past that this removal would leave. For a shadow, the gap names the real key.
  std::optional<Gap> gap_left_by(const RemoveVersion& remove) const;
  void note_moved() { changed_ = true; }
  // Notes that the key's stored metadata was beyond repair, which its next version must record.
  void note_lost_past() { has_lost_past_ = changed_ = true; }
  // Drops a directory marker's states that were replaced at or before `time`, and that no snapshot
  // needs.
  void forget_states(Timestamp time);

  const std::string& bucket() const { return bucket_; }
  const std::string& key() const { return key_; }
  bool is_changed() const { return changed_; }
  bool existed() const { return existed_; }
  // Whether a patch or a support is among the entries, or was before the batch.
  bool has_layers() const { return has_layers_; }
  const std::vector<StoredVersion>& versions() const { return versions_; }
  std::vector<StoredVersion> take_versions() { return std::move(versions_); }
  size_t kept() const { return kept_; }
  XlMeta take_stored() { return std::move(stored_); }
  const StoredVersion* current() const;
  // What the key adds to its bucket's size, now and before the batch.
  uint64_t used_bytes() const;
  uint64_t used_bytes_before() const { return used_bytes_before_; }
  // The same for its usage. Both leave out the entries that are not decoded.
  UsageTable usage() const { return UsageTable::of(bucket_, key_, versions_); }
  const UsageTable& usage_before() const { return usage_before_; }
  // Null unless the batch made this version's bytes.
  const NewData* new_data(const StoredVersion& version) const;
  // Whether the version's keys::kBatch is still to be filled in.
  bool lacks_batch_id(const StoredVersion& version) const {
    return unnumbered_.contains(version.id);
  }
  // The data directories that the key had, and that no entry names any more.
  std::vector<Uuid> retired() const;

 private:
  explicit KeyPlan(PlanContext& context) : context_(context) {}

  Result<void> decode_all_but(size_t kept);
  bool is_marker() const { return key_.ends_with('/'); }
  bool is_system() const { return bucket_ == keys::kSystemBucket; }
  StoredVersion* find(const VersionId& id);
  Change change(Change::Kind kind, const StoredVersion& version) const;
  Change nothing() const { return {Change::Kind::kNothing, bucket_, key_}; }
  // Replaces any entry of the same id.
  Change insert(StoredVersion version, Versioning versioning);
  // An entry that a patch may build on is only turned into a support.
  void drop(const VersionId& id);
  // Drops the entry, and gives the change that reports its removal.
  Change destroy(const StoredVersion& version);
  void mark_pending(StoredVersion& version) const;
  Result<void> check_precondition(
      const std::function<Result<void>(const ObjectVersion*)>& holds) const;
  ObjectVersion plain_view(const StoredVersion& version) const;
  // Fails with kLocked if a new entry with this id would destroy a locked one.
  Result<void> check_replaceable(const VersionId& id);

  // A snapshot that shows the version, and for which `remove` keeps no copy. Null if there is none.
  Result<const Snapshot*> find_holder(const StoredVersion& version,
                                      const RemoveVersion& remove = {}) const;
  // Fails with kLocked if there is such a snapshot.
  Result<void> check_not_held(const StoredVersion& version) const;
  void mark_time_of_arrival(StoredVersion& version) const;

  // Gives a version its id, stamp and marks. False for a replica that changes nothing.
  bool identify(StoredVersion& version, Timestamp written_at, const std::optional<Replica>& replica,
                Versioning versioning);
  Result<void> assign_inode(StoredVersion& version) const;

  // These are defined in key_plan_bytes.cc. store_bytes() calls the others.
  enum class Placement { kAnywhere, kInFiles };
  Result<void> store_bytes(StoredVersion& version, PutVersion& put, const BucketRules& rules,
                           Placement placement);
  Result<void> take_bytes_of(const OpenVersion& same, StoredVersion& version, PutVersion& put,
                             const BucketRules& rules) const;
  Result<void> describe_bytes(StoredVersion& version, PutVersion& put,
                              const BucketRules& rules) const;
  void copy_stored_form(const StoredVersion& source, const OpenVersion& same,
                        StoredVersion& version) const;
  bool encrypts(const StoredVersion& version, const PutVersion& put,
                const BucketRules& rules) const;
  Result<void> place_bytes(StoredVersion& version, std::vector<PartPtr> parts, Placement placement);
  uint64_t inline_bytes_besides(const VersionId& id) const;

  // These are defined in key_plan_patches.cc.
  // The newest entry before that time that can be a base with that content, or null.
  const StoredVersion* find_base(const ContentId& content, Timestamp before,
                                 std::optional<bool> encrypted) const;
  // Names the bases in the entry of a new patch, and adds supports for those that the key lacks.
  Result<void> attach_bases(StoredVersion& version, const Patch& patch);

  PlanContext& context_;
  std::string bucket_;
  std::string key_;
  std::vector<StoredVersion> versions_;
  // The old xl.meta. Empty unless some of its entries are kept undecoded.
  XlMeta stored_;
  size_t kept_ = 0;
  bool existed_ = false;
  uint64_t used_bytes_before_ = 0;
  UsageTable usage_before_;
  bool changed_ = false;
  bool has_lost_past_ = false;
  bool has_layers_ = false;
  std::set<Uuid> old_directories_;
  // By data directory.
  std::map<Uuid, NewData> new_data_;
  std::set<VersionId> unnumbered_;
  // The snapshots for which this batch has copied the version that they show.
  std::set<Uuid> copied_for_;
};

}  // namespace xlfs
