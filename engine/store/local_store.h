#pragma once

#include <set>

#include "engine/api/fence.h"
#include "engine/api/fold_report.h"
#include "engine/api/heal_report.h"
#include "engine/api/reseal_report.h"
#include "engine/api/site_store.h"
#include "engine/api/store_options.h"
#include "engine/api/store_repair.h"
#include "engine/api/usage.h"
#include "engine/base/logger.h"
#include "engine/store/store_status.h"

namespace xlfs {

// The changes that an earlier run had accepted, but that were only in its logs when MinIO started
// on the drives.
struct SetAsideChanges {
  uint64_t epoch = 0;
  // The mount's journal, which may only be read. The next two fields stand in for that run's
  // SiteStore::journal_mark() and JournalStore::recover_part().
  std::unique_ptr<RecordLog> journal;
  uint64_t journal_mark = 0;
  std::function<Result<PartPtr>(std::string_view reference)> open_part;
  // The versions that were committed, but had not reached the drives or have since been replaced.
  std::vector<std::shared_ptr<const OpenVersion>> versions;
  // The object paths whose current version may have been a patch.
  std::set<std::string> patched_paths;
};

// The store of a site: pools of erasure sets in MinIO's drive format, with what replication needs
// beyond SiteStore. Thread-safe.
//
// This is the engine's front door. It builds the parts of the folders below, and hands each call to
// one of them: reads to read/, staging to parts/, batches to commit/ and heals to heal/. Every
// write is a batch in the commit log, so opening the store recovers from a crash. After close(),
// MinIO can start on the drives.
class LocalStore : public SiteStore {
 public:
  // The drives may be those of any pool, since each has the list of all.
  // Locks the drives, formats them if all are empty, and redoes the commit log. Drives that it
  // refuses are left untouched. The clock and logger must outlive the store.
  static Result<std::unique_ptr<LocalStore>> open_directories(const std::vector<std::string>& paths,
                                                              const LocalStoreOptions& options,
                                                              const Clock& clock,
                                                              const Logger& logger);

  // The same, on any drives.
  static Result<std::unique_ptr<LocalStore>> open_drives(std::vector<std::shared_ptr<Drive>> drives,
                                                         const LocalStoreOptions& options,
                                                         const Clock& clock, const Logger& logger);

  // Says that this daemon has begun to exit, so that a new one waits for the drives rather than
  // failing. Call it as soon as the mount has ended.
  virtual void announce_closing() = 0;
  // Flushes the drives and trims the log, so that the next start has little to do again.
  virtual Result<void> flush() = 0;
  // Flushes the drives, so that MinIO can start on them. Nothing may be committed afterwards.
  virtual Result<void> close() = 0;

  virtual Uuid deployment_id() const = 0;
  virtual StoreStatus status() = 0;

  // Lists the empty directories at `paths` as a new pool, which joins at the next opening.
  virtual Result<void> add_pool(const std::vector<std::string>& paths,
                                std::optional<int> parity) = 0;
  // Begins or cancels the drain of the pool with that PoolStatus::number. See
  // LocalStoreOptions::on_pool_emptied for its end.
  virtual Result<void> set_draining(int pool, bool drains) = 0;

  // The total size of the bucket's versions as clients see them, without records, as of the last
  // commit. Does no I/O. After MinIO has run on the drives, it is too low until the bucket is
  // counted.
  virtual uint64_t used_bytes(std::string_view bucket) = 0;
  virtual const StoreUsage& usage() = 0;

  // With a master key, MinIO encrypts the objects of the system bucket that hold its configuration
  // and identities. Given the bytes of the object at `key`, whether encrypted or not, this gives
  // the document. kUnsupported says that the master key is missing or is the wrong one.
  virtual Result<std::string> open_document(std::string_view key, std::string_view bytes) = 0;
  // The bytes to store for such a document. Without a master key they are the document itself.
  virtual std::string seal_document(std::string_view key, std::string_view document) = 0;
  // The name of the master key, and then those of the retired keys. Empty without a master key.
  virtual std::vector<std::string> master_key_names() const = 0;
  // One pass of a rotation of the master key; see reseal_pass.h. `progress` may be empty.
  virtual Result<ResealReport> reseal(const ResealProgress& progress) = 0;

  // From now on, what is written here is marked PENDING for these deployments.
  virtual void set_peers(std::vector<Uuid> peers) = 0;
  virtual std::vector<Uuid> peers() = 0;
  // Waits for the batches under way. Whatever is written here afterwards belongs to this term.
  virtual void set_term(TermId term) = 0;
  // These two report LocalStoreOptions::history.
  virtual std::optional<std::chrono::nanoseconds> history_of(std::string_view bucket) const = 0;
  virtual bool keeps_history() const = 0;

  // While the result lives, the batches that clients begin to commit wait.
  virtual std::unique_ptr<Lease> pause_clients() = 0;

  // Says whether a key has an unresolved conflict, in which case none of its past may be purged.
  // Set the check before anything purges. Without one, no key counts as having a conflict.
  using DisputeCheck = std::function<bool(std::string_view bucket, std::string_view key,
                                          std::span<const ObjectVersion>)>;
  virtual void set_dispute_check(DisputeCheck check) = 0;
  virtual const DisputeCheck& dispute_check() const = 0;
  // As versions(), but with hidden entries and without a directory marker's earlier states.
  virtual Result<std::vector<ObjectVersion>> entries(std::string_view bucket,
                                                     std::string_view key) = 0;
  // Visits the keys after `after_key` that have any entry, in S3's order, until `visit` says no.
  virtual Result<void> walk(
      std::string_view bucket, std::string_view prefix, std::string_view after_key,
      const std::function<bool(std::string_view key, std::span<const ObjectVersion>)>& visit) = 0;
  // As walk(), for upkeep: it also visits the keys whose entries cannot be read, with none.
  virtual Result<void> walk_all(
      std::string_view bucket, std::string_view after_key,
      const std::function<bool(std::string_view key, std::span<const ObjectVersion>)>& visit) = 0;

  // The newest batch such that it and all before it can be read.
  virtual BatchId last_batch() = 0;
  // The change log after `after` and up to last_batch(), oldest first, stopping at the batch that
  // reaches `limit` changes. Ids have gaps. kStale if some of it is no longer kept.
  virtual Result<std::vector<CommittedBatch>> changes(BatchId after, size_t limit) = 0;
  // Lets the change log forget the batches up to `last` or, if that is empty, all batches from now
  // on. Until the first call, nothing is forgotten.
  virtual void release_changes(std::optional<BatchId> last) = 0;
  // Keeps the batches after `after` for `holder`, whatever is released. The hold lasts until the
  // store closes, or until it is called with an empty `after`.
  virtual void hold_changes(std::string_view holder, std::optional<BatchId> after) = 0;

  // Small private state, durable on every drive. Loading an unknown name gives kNotFound.
  virtual Result<void> save_state(std::string_view name, std::string_view bytes) = 0;
  virtual Result<std::string> load_state(std::string_view name) = 0;

  // The oldest set-aside changes that are not yet noted as rescued. Destroy them before the store.
  virtual Result<std::optional<SetAsideChanges>> set_aside_changes() = 0;
  virtual Result<void> note_rescued(uint64_t epoch) = 0;

  // Takes empty drives into the site, then checks and repairs every key. `progress` may be empty.
  virtual Result<HealReport> heal(const HealOptions& options, const HealProgress& progress) = 0;
  // Fails with kReadOnly while the drives must stay as MinIO left them.
  virtual Result<HealReport> heal_key(std::string_view bucket, std::string_view key,
                                      const HealOptions& options) = 0;
  // Says where heals and repair() find what parity cannot rebuild. The sources must last until
  // this is called again, which interrupts the repairs in progress and waits for them.
  virtual void set_repair_sources(RepairSources sources) = 0;
  virtual StoreRepair& repair() = 0;
  // Drops the states of a directory marker that were replaced at or before `time`.
  virtual Result<void> forget_marker_states(std::string_view bucket, std::string_view key,
                                            Timestamp time) = 0;
  // Folds the oldest version of a key, so that nothing stays of the versions before it.
  virtual Result<void> fold_oldest(std::string_view bucket, std::string_view key) = 0;
  // Ends folding in the background, and folds every current version so that MinIO can read it. A
  // file that cannot be folded stays as it is, and the last such failure is returned. `progress`
  // may be empty.
  virtual Result<void> fold_all(const FoldProgress& progress) = 0;

  // Does now what the store otherwise does in the background: takes back drives that returned,
  // heals them and what reads found damaged, drains, folds, flushes, trims the log and frees
  // deleted data.
  virtual Result<void> maintain() = 0;
};

}  // namespace xlfs
