#pragma once

#include "engine/commit/applier.h"
#include "engine/commit/borrowed_payloads.h"
#include "engine/commit/change_log.h"
#include "engine/commit/group_commit.h"
#include "engine/commit/guard_list.h"
#include "engine/commit/key_locks.h"
#include "engine/commit/missed_keys.h"
#include "engine/commit/usage_ledger.h"
#include "engine/crypto/key_ring.h"
#include "engine/index/attribute_index.h"
#include "engine/log/mirrored_log.h"
#include "engine/read/version_opener.h"

namespace xlfs {

// A batch whose data directories are built and flushed. Only its id is missing.
struct ReadyBatch {
  CommitRecord record;
  BucketChanges buckets;
  // The values of system metadata that are to hold the batch's id.
  std::vector<std::string*> id_fields;
  // Pins on the batch's files in the pending directories.
  std::vector<Pin> pins;
  // No other batch can be under way, so its planner may have relied on its getting the next id.
  bool is_alone = false;
  // The id that its staged xl.meta files hold, or 0 if they have not been written.
  Sequence staged_for = 0;
  // If set, this is called once the batch is durable and can be read. It must not block.
  std::function<void(const CommittedBatch&)> on_shown;
};

// Puts batches in one order, logs them and applies them to the drives. Thread-safe.
//
// Committer locks a batch's keys, and BatchPlan works out their new state and flushes any data that
// is too large to log. The batch is committed once its record is flushed in this log, and its id is
// that record's sequence. It is then shown through PendingKeys while it is applied to each drive,
// unflushed. A record can be applied any number of times, so recovery simply redoes the log. Later
// the drives are flushed, and only then is the log trimmed and dead data deleted.
//
// One log, on the drives of one erasure set, serves all sets. So a batch is atomic across pools,
// and the site takes writes only while every set can.
//
// The store's lock order: key locks, trim_mutex_, order_mutex_, apply_mutex_, the logs' own.
class CommitLog {
 public:
  // All references must outlive the log.
  struct Wiring {
    Pools& pools;
    KeyReader& reader;
    VersionOpener& opener;
    BucketTable& buckets;
    Pins& pins;
    PoolStaging& staging;
    const GuardList& guards;
    const KeyRing& ring;
    const Clock& clock;
    const Logger& logger;
  };

  // Redoes the log, and decides which drives are current.
  static Result<std::unique_ptr<CommitLog>> open(const Wiring& wiring,
                                                 const LocalStoreOptions& options);

  // Opens the log of this epoch that is called `name`. `floor` is as in MirroredLogOptions.
  Result<std::unique_ptr<MirroredLog>> open_log(std::string_view name, Sequence floor);

  // The batch's keys must be locked. Concurrent callers share one flush of the log, which goes on
  // while the group before them is applied.
  Result<void> commit(ReadyBatch& batch);
  Result<void> check_writable() const;
  // Fails while the last batches are only in the pending keys, because too few drives took them.
  Result<void> check_not_stalled() const;

  BatchId last_batch() const { return BatchId{applied_.load()}; }
  uint64_t journal_mark() const { return journal_mark_; }
  ChangeLog& changes() { return *changes_; }
  MissedKeys& missed_keys(SetId set) { return missed_.at(set); }
  UsageLedger& usage() { return *usage_; }
  AttributeIndex& index() { return *index_; }
  // Counts the buckets whose size is not known, and has the next flush save the result.
  Result<void> count_usage(const std::function<bool()>& cancelled);
  uint64_t unflushed_bytes() const { return unflushed_bytes_; }

  // Flushes the drives if they have changed, trims the log, and deletes what nothing needs.
  Result<void> flush_and_trim();
  // Calls Roster::examine, and brings the drive up to date and online. Gives its position.
  std::optional<int> readmit(Roster& set, int position, Roster::AdoptEmpty adopt_empty,
                             KeyLocks& locks);

  // Call this after a whole heal of the drives `healed`. Makes current those that have stayed
  // online since `admissions`, and gives them.
  DriveMask mark_healed(SetId set, DriveMask healed, const DriveSet::Admissions& admissions);
  // Keeps batches from being applied, for removing a directory that a batch might fill.
  [[nodiscard]] std::unique_lock<std::mutex> pause() { return std::unique_lock(apply_mutex_); }

 private:
  struct Waiter {
    ReadyBatch& batch;
    Result<void> result;
  };

  CommitLog(const Wiring& wiring, const LocalStoreOptions& options);

  // The functions from here to redo(), and readmit(), are in commit_log_recovery.cc.
  Result<void> recover();
  // `failed` are the drives on which the redo failed. Gives whether the drives' states still hold.
  Result<bool> choose_current_drives(Roster& set, DriveMask failed);
  // Applies to each of `drives` the records that it lacks, and gives the drives where that worked.
  // A drive that lacks more than the log holds stops being current. Needs order_mutex_ and
  // apply_mutex_.
  Result<BySet<DriveMask>> redo(BySet<DriveMask> drives,
                                const std::function<void(const CommitRecord&)>& note = {});

  // A large xl.meta is not logged, but staged: written to a file of its own, and flushed. It holds
  // the batch's id, which only the log's order decides. So that other batches need not wait for
  // that work, stage_early() guesses an id that leaves them some room. Empty batches fill what they
  // leave of it. If they pass the guess, the files are staged again in the batch's turn.
  Result<void> stage_early(ReadyBatch& batch);
  Result<void> give_id(ReadyBatch& batch, Sequence id);
  Result<void> stage_metadata(ReadyBatch& batch, SetId set);

  // These two need order_mutex_. log_group() gives the batches that are now durable, among which
  // are those that it has added to `fillers`.
  std::vector<ReadyBatch*> log_group(std::span<Waiter* const> waiters,
                                     std::list<ReadyBatch>& fillers);
  Result<void> finish_record(ReadyBatch& batch, Sequence id);

  // These need apply_mutex_.
  void show(const std::vector<ReadyBatch*>& group);
  void apply(const std::vector<ReadyBatch*>& group);
  void clear_pending_keys();

  void add_to_index(const CommitRecord& record);
  // Whether the set has an online drive that is known to be up to date, or needs none.
  bool has_truth(Roster& set) const;

  // These need trim_mutex_, and are in commit_log_flush.cc with their callers. The first records
  // the `healed` drives as current, and gives the drives flushed.
  Result<BySet<DriveMask>> flush_drives(const BySet<DriveMask>& healed);
  void save_missed_keys(const BySet<DriveMask>& flushed, uint64_t last);

  const Wiring wiring_;
  Pools& pools_;
  const LocalStoreOptions options_;
  std::unique_ptr<MirroredLog> log_;
  std::unique_ptr<ChangeLog> changes_;
  std::unique_ptr<UsageLedger> usage_;
  std::unique_ptr<AttributeIndex> index_;
  BySet<MissedKeys> missed_;

  std::mutex trim_mutex_;
  // The last batch flushed. Empty if the drives' states must be written even with no new batch.
  std::optional<uint64_t> flushed_;

  // Held by the one batch that has guessed its id. It is only ever tried, never waited for.
  std::mutex guess_mutex_;
  // How many ids the next guess leaves for other batches.
  uint64_t ids_to_leave_ = 0;

  GroupCommit<Waiter> groups_;

  std::mutex order_mutex_;
  // A failed batch may stay in the log until another is logged, so its files must stay too.
  std::vector<Pin> pins_of_failed_;
  PayloadLender lender_;

  std::mutex apply_mutex_;
  std::atomic<uint64_t> applied_ = 0;
  std::atomic<uint64_t> journal_mark_ = 0;
  std::atomic<uint64_t> unflushed_bytes_ = 0;
  // Set if too few drives took the last batches. Until enough have, their keys stay pending.
  std::atomic<bool> stalled_ = false;
};

}  // namespace xlfs
