#pragma once

#include "engine/commit/commit_log.h"
#include "engine/commit/key_placer.h"

namespace xlfs {

// Whether the writer's batches may take the space that is held in reserve.
inline bool may_use_reserve(Writer writer) {
  return writer == Writer::kMount || writer == Writer::kInternal;
}

// Works out what a batch does, without writing anything, and then prepares that for the commit log.
// The batch's keys must stay locked throughout.
class BatchPlan {
 public:
  BatchPlan(const CommitLog::Wiring& wiring, KeyLoader& loader, UsageLedger& usage);
  ~BatchPlan();
  BatchPlan(const BatchPlan&) = delete;
  BatchPlan& operator=(const BatchPlan&) = delete;

  // The object paths to lock for `batch`, or nullopt if it changes a bucket and must lock them all.
  static std::optional<std::unordered_set<std::string>> paths_of(const Batch& batch,
                                                                 const BucketTable& buckets);

  // Reads the keys at `paths` ahead, which is quicker than one by one.
  void load(const std::unordered_set<std::string>& paths);
  Result<void> add(Batch& batch);
  // Instead of add(): as KeyPlan::replace_bytes().
  Result<void> replace_bytes(const OpenVersion& old, PutVersion put);
  // Instead of add(): stores `next` as the site's snapshots, and turns versioning on in their
  // buckets. Fails with kLocked if that would shorten a lock. Defined in batch_plan_snapshots.cc.
  Result<void> replace_snapshots(std::span<const Snapshot> next);
  // Instead of add(): moves the key at `path` from the set `from` to the set `to`, with all that it
  // has. Does nothing if the key is not on `from`. Defined in batch_plan_sets.cc, as is place().
  Result<void> move_key(const std::string& path, SetId from, SetId to);
  // Instead of add(): as KeyPlan::mend_bytes(). This and the next are in batch_plan_mending.cc.
  Result<void> mend_bytes(const OpenVersion& old, std::vector<PartPtr> parts);
  // Instead of add(): replaces a key's metadata that is beyond repair with `versions`, which are
  // replicas, oldest first. Fails with kExists if the metadata can be read.
  Result<void> restore_key(const std::string& bucket, const std::string& name,
                           std::vector<Operation> versions, bool has_lost_past);
  Result<KeyPlan*> key(const std::string& bucket, const std::string& key);

  // Gives each changed key its set. This comes after the operations, and before the rest.
  Result<void> place(Writer writer);
  // The space that the batch takes on each drive of each set. It is empty for a batch that adds no
  // version, since the reserve is enough for that.
  BySet<SpaceMeter::Need> need() const;
  // Builds and flushes the data directories, and moves the plan into `ready`. This must come last.
  Result<void> prepare(ReadyBatch& ready);

 private:
  // Plans an operation, and then asks the guards about it.
  template <typename Kind>
  Result<Change> plan_guarded(Kind& operation, const Operation& whole);
  // How many of a key's oldest entries may be copied as they are packed, without being decoded.
  size_t entries_to_keep(const std::string& bucket, const KeyLoader::Loaded& loaded) const;
  Result<void> admit(WriteIntent intent, int64_t growth_bytes);

  Result<Change> plan(PutVersion& put);
  Result<Change> plan(DeleteKey& erase);
  Result<Change> plan(RemoveVersion& remove);
  Result<Change> plan(UpdateVersion& update);
  Result<Change> plan(MakeBucket& make);
  Result<Change> plan(RemoveBucket& remove);
  Result<Change> plan(SetBucketSetting& setting);

  // Adds the gaps that the operations have left to their buckets' records.
  Result<void> record_gaps();
  // Copies what the drives have of a key's damaged metadata to the set-aside directory.
  Result<void> save_damaged(const std::string& path);

  Result<BucketPtr> bucket(const std::string& name) const;
  Versioning versioning_of(const Bucket& bucket) const;
  // Whether the key is to be written and deleted as if versioning were suspended.
  bool is_excluded(const Bucket& bucket, const std::string& key) const;
  Result<BucketRules> rules_of(const std::string& bucket) const;
  Result<void> store_document(std::string key, std::string bytes);
  Result<void> store_bucket(std::shared_ptr<Bucket> bucket);
  // Gives the first error of `check` for any key of the bucket, or `damaged` if one is unreadable.
  using KeyCheck = std::function<Result<void>(std::string_view, std::span<const StoredVersion>)>;
  Result<void> check_keys(const std::string& bucket, const KeyCheck& check, const Error& damaged);
  Result<void> check_removable(const Bucket& bucket, bool force);
  // Takes a bucket that a snapshot has out of sight, or brings it back.
  Result<Change> hide_bucket(const Bucket& bucket, const Snapshot& holder);
  Result<Change> revive_bucket(const MakeBucket& make);
  // Refuses a new key whose directory or file would collide with another key's.
  Result<void> check_unobstructed(const std::string& path);
  KeyPlacer::Before before_of(const std::string& path) const;
  SetId set_of(const std::string& path) const;
  Result<void> prepare_key(const std::string& path, KeyPlan& plan, ReadyBatch& ready,
                           BySet<FlushList>& unflushed);
  Result<void> flush_prepared(SetId set, const FlushList& unflushed);
  // Puts the bytes of the key's older inline versions in the log record. If they are too large or
  // cannot be read, the new xl.meta is staged instead, and each drive keeps its own shards of them.
  void carry_inline_bytes(KeyChange& change, ReadyBatch& ready);

  const CommitLog::Wiring& wiring_;
  KeyLoader& loader_;
  UsageLedger& usage_;
  PlanContext context_;
  uint64_t carry_budget_bytes_;

  std::unordered_map<std::string, KeyLoader::Loaded> loaded_;
  std::map<std::string, KeyPlan> keys_;
  // On a site of several sets: what each key had, and the set that it goes to.
  std::map<std::string, KeyPlacer::Before> before_;
  std::map<std::string, SetId> targets_;
  // Keys whose damaged metadata the batch replaces.
  std::set<std::string> overwritten_;
  bool may_overwrite_damage_ = false;
  // The gaps that the operations have left, by bucket.
  std::map<std::string, Gaps> gaps_;
  // By bucket: the growth so far, and how much of it the ledger holds in reserve.
  std::map<std::string, int64_t> growth_;
  std::map<std::string, int64_t> reserved_;
  // How much of each quota the ledger holds in reserve.
  UsageLedger::Reservation quota_reserved_;
  BucketChanges buckets_;
  CommitRecord record_;
  bool adds_data_ = false;
};

}  // namespace xlfs
