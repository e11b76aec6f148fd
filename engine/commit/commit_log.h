#pragma once

#include "engine/commit/applier.h"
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
  // System metadata that is to hold the batch's id.
  std::vector<std::string*> id_fields;
  // On what it has in the pending directories.
  std::vector<Pin> pins;
};

// Puts batches in one order, logs them and applies them to the drives; and later flushes the drives
// and trims the log. A batch's id is its record's sequence. Thread-safe.
//
// Lock order, for the whole store: key locks, trim_mutex_, order_mutex_, apply_mutex_, the
// logs' own.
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
  // Fails while batches that too few drives took are shown only by the overlay.
  Result<void> check_not_stalled() const;

  BatchId last_batch() const { return BatchId{applied_.load()}; }
  uint64_t journal_mark() const { return journal_mark_; }
  ChangeLog& changes() { return *changes_; }
  UsageLedger& usage() { return *usage_; }
  // Counts the buckets whose size is not known, and has the next checkpoint save that.
  Result<void> count_usage(const std::function<bool()>& cancelled);
  uint64_t unflushed_bytes() const { return unflushed_bytes_; }

  // Flushes the drives if they have changed, trims the log, and deletes what nothing needs.
  Result<void> flush_and_trim();
  // Calls Roster::examine, and brings the drive up to date and online. Gives its position.
  std::optional<int> readmit(int position, Roster::AdoptEmpty adopt_empty, KeyLocks& locks);

  // Makes current the drives that a whole heal has gone over since `admissions`. Gives those.
  DriveMask mark_healed(DriveMask healed, const DriveSet::Admissions& admissions);
  // Keeps batches from being applied, for changes to directories that they might prune or fill.
  [[nodiscard]] std::unique_lock<std::mutex> pause() { return std::unique_lock(apply_mutex_); }

 private:
  struct Waiter {
    ReadyBatch& batch;
    Result<void> result;
  };

  CommitLog(const Wiring& wiring, const LocalStoreOptions& options);

  Result<void> recover();
  // Needs order_mutex_ and apply_mutex_. Gives the drives that now have all that is logged; those
  // of them that needed more than the log holds are no longer current.
  Result<DriveMask> redo(DriveMask drives,
                         const std::function<void(const CommitRecord&)>& note = {});

  // These need order_mutex_. Gives the batches that are now durable.
  std::vector<ReadyBatch*> log_group(std::span<Waiter* const> waiters);
  Result<void> finish_record(ReadyBatch& batch, Sequence id);
  Result<void> stage_metadata(ReadyBatch& batch);

  // These need apply_mutex_.
  void apply(const std::vector<ReadyBatch*>& group);
  void clear_pending_keys();

  // Needs trim_mutex_. `healed` drives are recorded as current.
  Result<DriveMask> flush_drives(DriveMask healed, bool verify);

  const Wiring wiring_;
  DriveSet& drives_;
  const LocalStoreOptions options_;
  std::unique_ptr<MirroredLog> log_;
  std::unique_ptr<ChangeLog> changes_;
  std::unique_ptr<UsageLedger> usage_;

  std::mutex trim_mutex_;
  // The last batch flushed, unless the drives' states need writing anyway.
  std::optional<uint64_t> flushed_;

  GroupCommit<Waiter> groups_;

  std::mutex order_mutex_;
  // A batch that failed may be in the log until another is, so what it prepared must stay.
  std::vector<Pin> pins_of_failed_;

  std::mutex apply_mutex_;
  std::atomic<uint64_t> applied_ = 0;
  std::atomic<uint64_t> journal_mark_ = 0;
  std::atomic<uint64_t> unflushed_bytes_ = 0;
  // Too few drives took the last batches. Until enough have, those stay in the overlay.
  std::atomic<bool> stalled_ = false;
};

}  // namespace xlfs
