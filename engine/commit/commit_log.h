#pragma once

#include "engine/commit/applier.h"
#include "engine/commit/borrowed_payloads.h"
#include "engine/commit/change_log.h"
#include "engine/commit/group_commit.h"
#include "engine/commit/guard_list.h"
#include "engine/commit/key_locks.h"
#include "engine/commit/usage_ledger.h"
#include "engine/crypto/key_ring.h"
#include "engine/log/mirrored_log.h"
#include "engine/parts/staging.h"
#include "engine/read/bucket_table.h"
#include "engine/roster/roster.h"

namespace xlfs {

// A batch whose data directories are built and flushed. Only its id is missing.
struct ReadyBatch {
  CommitRecord record;
  BucketChanges buckets;
  // The values of system metadata that are to hold the batch's id.
  std::vector<std::string*> id_fields;
  // Pins on the batch's files in the pending directories.
  std::vector<Pin> pins;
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
// The store's lock order: key locks, trim_mutex_, order_mutex_, apply_mutex_, the logs' own.
class CommitLog {
 public:
  // All references must outlive the log.
  struct Wiring {
    Roster& roster;
    KeyReader& reader;
    BucketTable& buckets;
    Pins& pins;
    Staging& staging;
    SpaceMeter& space;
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
  UsageLedger& usage() { return *usage_; }
  // Counts the buckets whose size is not known, and has the next flush save the result.
  Result<void> count_usage(const std::function<bool()>& cancelled);
  uint64_t unflushed_bytes() const { return unflushed_bytes_; }

  // Flushes the drives if they have changed, trims the log, and deletes what nothing needs.
  Result<void> flush_and_trim();
  // Calls Roster::examine, and brings the drive up to date and online. Gives its position.
  std::optional<int> readmit(int position, Roster::AdoptEmpty adopt_empty, KeyLocks& locks);

  // Call this after a whole heal of the drives `healed`. Makes current those that have stayed
  // online since `admissions`, and gives them.
  DriveMask mark_healed(DriveMask healed, const DriveSet::Admissions& admissions);
  // Keeps batches from being applied, for changing a directory that a batch might prune or fill.
  [[nodiscard]] std::unique_lock<std::mutex> pause() { return std::unique_lock(apply_mutex_); }

 private:
  struct Waiter {
    ReadyBatch& batch;
    Result<void> result;
  };

  CommitLog(const Wiring& wiring, const LocalStoreOptions& options);

  Result<void> recover();
  // Applies to each of `drives` the records that it lacks, and gives the drives where that worked.
  // A drive that lacks more than the log holds stops being current. Needs order_mutex_ and
  // apply_mutex_.
  Result<DriveMask> redo(DriveMask drives,
                         const std::function<void(const CommitRecord&)>& note = {});

  // These three need order_mutex_. log_group() gives the batches that are now durable.
  std::vector<ReadyBatch*> log_group(std::span<Waiter* const> waiters);
  Result<void> finish_record(ReadyBatch& batch, Sequence id);
  Result<void> stage_metadata(ReadyBatch& batch);

  // These need apply_mutex_.
  void show(const std::vector<ReadyBatch*>& group);
  void apply(const std::vector<ReadyBatch*>& group);
  void clear_pending_keys();

  // Needs trim_mutex_. Records the `healed` drives as current, and gives the drives flushed.
  Result<DriveMask> flush_drives(DriveMask healed, bool verify);

  const Wiring wiring_;
  DriveSet& drives_;
  const LocalStoreOptions options_;
  std::unique_ptr<MirroredLog> log_;
  std::unique_ptr<ChangeLog> changes_;
  std::unique_ptr<UsageLedger> usage_;

  std::mutex trim_mutex_;
  // The last batch flushed. Empty if the drives' states must be written even with no new batch.
  std::optional<uint64_t> flushed_;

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
