#include "fusefs/posix/volume.h"

#include "engine/base/text.h"
#include "fusefs/journal/recovery.h"
#include "fusefs/posix/file_system.h"
#include "fusefs/posix/workings.h"

namespace xlfs {
namespace {

// The journal grows to a few times the overlay's bound, which must not be much of a small store.
VolumeOptions fit_to(ObjectStore& store, VolumeOptions options) {
  if (const auto capacity = store.capacity()) {
    const uint64_t share = std::max(capacity->total_bytes / 64, 2 * kMiB);
    options.max_unsettled_bytes = std::min(options.max_unsettled_bytes, share);
  }
  return options;
}

class JournalledVolume final : public Volume {
 public:
  JournalledVolume(ObjectStore& store, std::unique_ptr<RecordLog> log, const VolumeOptions& options,
                   const Clock& clock, const Logger& logger)
      : the_(store, std::move(log), options, clock, logger) {}

  ~JournalledVolume() override {
    the_.scheduler.stop();
    if (files_ && !the_.tree.is_shared()) the_.store.remove_listener(the_.foreign);
  }

  Result<void> start(RecordLog& log, std::vector<PartPtr> verified_parts) {
    {
      TreeLock lock(the_.tree.mutex());
      for (PartPtr& part : verified_parts) the_.journal.hold(std::move(part));
      auto recovered =
          recover_overlay(the_.store, log, the_.tree, the_.overlay, the_.journal, the_.logger);
      if (!recovered) {
        the_.store.preserve_staged_parts();
        return recovered.error();
      }
      if (*recovered) the_.remote_conflicts.doubt(std::move(**recovered));
      // What cannot be stored now stays in the overlay, so a site below write quorum still mounts.
      if (the_.store.check_room(0, 0) && the_.settler.settle_all(lock)) {
        (void)the_.settler.compact_journal(lock);
      }
      NodePtr root = the_.tree.top();
      if (!the_.options.bucket.empty()) {
        root = XLFS_TRY(the_.tree.find(lock, root, the_.options.bucket));
      }
      if (!root) return Error{ErrorCode::kNoSuchBucket, concat("no bucket ", the_.options.bucket)};
      files_.emplace(the_, std::move(root));
    }
    if (!the_.tree.is_shared()) the_.store.add_listener(the_.foreign);
    if (the_.options.timers) the_.scheduler.start();
    return {};
  }

  FileSystem& files() override { return *files_; }
  Fence& fence() override { return the_.fence; }
  Result<KeyScope> locate(std::string_view path) override { return files_->locate(path); }

  VolumeStatus status() override {
    const TreeLock lock(the_.tree.mutex());
    VolumeStatus status{.unsettled_files = the_.overlay.size(),
                        .unsettled_bytes = the_.overlay.buffered_bytes()};
    status.oldest_unsettled = the_.overlay.oldest_change();
    status.parked_files = the_.overlay.parked_count();
    status.settle_error = the_.settler.last_error();
    status.journal_bytes = the_.journal.epoch_bytes();
    status.journal_limit_bytes = the_.scheduler.journal_limit_bytes();
    status.nodes = the_.tree.size();
    status.conflicts = the_.remote_conflicts.conflict_count();
    if (status.conflicts > 0) {
      const WriteConflict& last = the_.remote_conflicts.recent_conflicts().back();
      status.last_conflict = concat(last.path, ": ", last.outcome);
    }
    return status;
  }

  std::vector<WriteConflict> conflicts() override {
    const TreeLock lock(the_.tree.mutex());
    return {the_.remote_conflicts.recent_conflicts().begin(),
            the_.remote_conflicts.recent_conflicts().end()};
  }

  std::optional<Timestamp> oldest_unsettled() override {
    const TreeLock lock(the_.tree.mutex());
    return the_.overlay.oldest_change();
  }

  Result<void> sync(std::optional<SteadyTime> deadline) override {
    TreeLock lock(the_.tree.mutex());
    return the_.settler.settle_all(lock, deadline);
  }

  Result<void> cut(std::optional<SteadyTime> deadline) override {
    TreeLock lock(the_.tree.mutex());
    return the_.settler.settle(lock, [this] { return the_.overlay.nodes(); },
                               {.deadline = deadline, .is_cut = true, .skips_parked = true});
  }

  std::vector<ParkedFile> parked(std::string_view path) override {
    const TreeLock lock(the_.tree.mutex());
    return the_.parked.list(path);
  }

  Result<void> retry_parked(std::string_view path) override {
    TreeLock lock(the_.tree.mutex());
    return the_.parked.retry(lock, path);
  }

  Result<void> discard_parked(std::string_view path) override {
    std::shared_ptr<KernelCache> kernel;
    {
      TreeLock lock(the_.tree.mutex());
      XLFS_TRY(the_.parked.discard(lock, path));
      kernel = the_.foreign.kernel();
    }
    if (kernel) kernel->drain();
    return {};
  }

  Result<HistoryView> past(std::string_view name) override { return files_->past(name); }

  Result<void> close() override {
    the_.scheduler.stop();
    TreeLock lock(the_.tree.mutex());
    if (the_.overlay.size() == 0 && the_.journal.epoch_bytes() == 0 &&
        !the_.remote_conflicts.is_in_doubt() && !the_.journal.holds_parts()) {
      return {};
    }
    XLFS_TRY(the_.journal.flush(lock));
    XLFS_TRY(the_.settler.settle_all(lock));
    return the_.settler.compact_journal(lock);
  }

 private:
  Workings the_;
  std::optional<FileSystem> files_;
};

}  // namespace

Result<std::unique_ptr<Volume>> Volume::open(ObjectStore& store, const VolumeOptions& options,
                                             const Clock& clock, const Logger& logger) {
  if (options.shared != nullptr) {
    // If that fails now, the first batch tries it again.
    std::ignore = options.shared->recover();
  }
  std::unique_ptr<RecordLog> log = XLFS_TRY(store.open_journal());
  RecordLog& records = *log;
  auto verified_parts = drop_unbacked_records(store, records, logger);
  if (!verified_parts) {
    store.preserve_staged_parts();
    return verified_parts.error();
  }
  auto volume = std::make_unique<JournalledVolume>(store, std::move(log), fit_to(store, options),
                                                   clock, logger);
  XLFS_TRY(volume->start(records, verified_parts.take()));
  return volume;
}

}  // namespace xlfs
