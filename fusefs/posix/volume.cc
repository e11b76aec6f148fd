#include "fusefs/posix/volume.h"

#include "fusefs/journal/recovery.h"
#include "fusefs/posix/file_system.h"
#include "fusefs/posix/takeover.h"
#include "fusefs/settle/backings.h"
#include "fusefs/settle/secure_orphans.h"

namespace xlfs {
namespace {

constexpr auto kStartPatience = 10s;

// Lowers the overlay's bound for a small store, since the journal grows to a few times that bound.
VolumeOptions fit_to(StoreWriter& store, VolumeOptions options) {
  if (const auto capacity = store.capacity()) {
    const uint64_t share = std::max(capacity->total_bytes / 64, 2 * kMiB);
    options.max_unsettled_bytes = std::min(options.max_unsettled_bytes, share);
  }
  return options;
}

class JournalledVolume final : public Volume {
 public:
  // Exactly one of `site` and `shared` is set.
  JournalledVolume(SiteStore* site, SharedStore* shared, std::unique_ptr<Backing> backing,
                   std::unique_ptr<RecordLog> log, std::unique_ptr<KeptMemory> own_memory,
                   const VolumeOptions& options, const Clock& clock, const Logger& logger)
      : own_memory_(std::move(own_memory)),
        site_(site),
        backing_(std::move(backing)),
        options_(fit_to(backing_->store(), options)),
        clock_(clock),
        logger_(logger),
        journal_(*backing_, std::move(log), memory_),
        remote_conflicts_(shared == nullptr ? nullptr
                                            : std::make_unique<RemoteConflicts>(
                                                  *shared, *backing_, tree_, overlay_, journal_,
                                                  foreign_, conflicts_, clock)) {}

  ~JournalledVolume() override {
    scheduler_.stop();
    if (files_ && site_ != nullptr) site_->remove_listener(foreign_);
  }

  Result<void> start(RecordLog& log, std::vector<PartPtr> verified_parts) {
    XLFS_TRY(recover(log, std::move(verified_parts)));
    if (site_ != nullptr) site_->add_listener(foreign_);
    if (options_.timers) scheduler_.start();
    return {};
  }

  FileSystem& files() override { return *files_; }
  Fence& fence() override { return fence_; }
  Result<KeyScope> locate(std::string_view path) override { return lookups_->locate(path); }

  VolumeStatus status() override {
    const TreeLock lock(tree_.mutex());
    VolumeStatus status{.unsettled_files = overlay_.size(),
                        .unsettled_bytes = overlay_.buffered_bytes()};
    status.oldest_unsettled = overlay_.oldest_change();
    status.parked_files = overlay_.parked_count();
    status.settle_error = settler_.last_error();
    status.journal_bytes = journal_.epoch_bytes();
    status.journal_limit_bytes = scheduler_.journal_limit_bytes();
    status.nodes = tree_.size();
    status.lock_wait = tree_.mutex().time_waited;
    status.conflicts = conflicts_.count();
    if (status.conflicts > 0) {
      const WriteConflict& last = conflicts_.recent().back();
      status.last_conflict = concat(last.path, ": ", last.outcome);
    }
    return status;
  }

  std::vector<WriteConflict> conflicts() override {
    const TreeLock lock(tree_.mutex());
    return {conflicts_.recent().begin(), conflicts_.recent().end()};
  }

  std::optional<Timestamp> oldest_unsettled() override {
    const TreeLock lock(tree_.mutex());
    return overlay_.oldest_change();
  }

  Result<void> sync(std::optional<SteadyTime> deadline) override {
    TreeLock lock(tree_.mutex());
    return settler_.settle_all(lock, deadline);
  }

  Result<void> cut(std::optional<SteadyTime> deadline) override {
    TreeLock lock(tree_.mutex());
    return settler_.settle_all_but_parked(lock, deadline);
  }

  Result<void> cut_then(const Settler::CutAction& action) override {
    TreeLock lock(tree_.mutex());
    return settler_.cut_then(lock, action);
  }

  std::vector<ParkedFile> parked(std::string_view path) override {
    const TreeLock lock(tree_.mutex());
    return parked_.list(path);
  }

  Result<void> retry_parked(std::string_view path) override {
    TreeLock lock(tree_.mutex());
    return parked_.retry(lock, path);
  }

  Result<void> discard_parked(std::string_view path) override {
    {
      TreeLock lock(tree_.mutex());
      XLFS_TRY(parked_.discard(lock, path));
    }
    wait_for_kernel();
    return {};
  }

  Result<void> move_directory(const DirectoryMove& move,
                              const std::function<Result<void>()>& check_keys) override {
    Result<void> moved = names_->move_directory(move, check_keys);
    wait_for_kernel();
    return moved;
  }

  Result<HistoryView> past(std::string_view name) override {
    TreeLock lock(tree_.mutex());
    return history_->view(lock, name);
  }

  Result<void> rewrite_journal() override {
    TreeLock lock(tree_.mutex());
    return settler_.compact_journal(lock);
  }

  Result<void> close() override {
    scheduler_.stop();
    TreeLock lock(tree_.mutex());
    if (overlay_.size() == 0 && journal_.epoch_bytes() == 0 && !settler_.has_unresolved_batch() &&
        !journal_.holds_parts()) {
      return {};
    }
    XLFS_TRY(journal_.flush(lock));
    XLFS_TRY(settler_.settle_all(lock));
    return settler_.compact_journal(lock);
  }

  void prepare_hand_over(SteadyTime deadline) override {
    scheduler_.stop();
    const Interruption interruption([deadline] { return steady_now() > deadline; });
    TreeLock lock(tree_.mutex());
    secure_orphans(lock, *backing_, overlay_);
    // After a failure the next process merely has more to replay.
    if (journal_.epoch_bytes() > 0) std::ignore = settler_.compact_journal(lock);
  }

  void repeat_changes(const std::optional<std::vector<CommittedBatch>>& batches) override {
    if (batches) {
      for (const CommittedBatch& batch : *batches) foreign_.repeat(batch);
      return;
    }
    TreeLock lock(tree_.mutex());
    for (const std::string& path : nodes_->stored_paths()) foreign_.show_again(lock, path);
  }

 private:
  // Returns when the kernel has forgotten all that it has been told to.
  void wait_for_kernel() {
    std::shared_ptr<KernelCache> kernel;
    {
      const TreeLock lock(tree_.mutex());
      kernel = foreign_.kernel();
    }
    if (kernel) kernel->drain();
  }

  // Replays the journal, builds the calls, and takes over what the kernel knows.
  Result<void> recover(RecordLog& log, std::vector<PartPtr> verified_parts) {
    TreeLock lock(tree_.mutex());
    for (PartPtr& part : verified_parts) journal_.hold(std::move(part));
    auto recovered = recover_overlay(*backing_, log, tree_, overlay_, journal_, logger_);
    if (!recovered) {
      backing_->store().preserve_staged_parts();
      return recovered.error();
    }
    if (recovered->attempt) remote_conflicts_->doubt(std::move(*recovered->attempt));
    if (memory_.is_inherited()) return take_over(lock, *recovered);
    store_recovered(lock);
    build_calls(XLFS_TRY(find_root(lock)));
    return {};
  }

  // What cannot be stored now stays in the overlay, so a site below write quorum still mounts. Nor
  // does a mount wait for long on a shared store, which may hold a crashed host's keys locked.
  void store_recovered(TreeLock& lock) {
    const SteadyTime end = backing_->shared() ? steady_now() + kStartPatience : SteadyTime::max();
    const Interruption limit([end] { return steady_now() > end; });
    if (backing_->store().check_room(0, 0) && settler_.settle_all(lock))
      std::ignore = settler_.compact_journal(lock);
  }

  Result<void> take_over(TreeLock& lock, Recovered& recovered) {
    Takeover takeover(*backing_, tree_, overlay_, journal_, handles_, recovered);
    XLFS_TRY(takeover.restore_nodes());
    build_calls(XLFS_TRY(find_root(lock)));
    const Takeover::Calls calls{*nodes_, *history_, *data_};
    XLFS_TRY(takeover.reopen_orphans(calls));
    // Until that batch is decided, it is not known which version an open file builds on.
    if (settler_.has_unresolved_batch()) std::ignore = settler_.settle_all(lock);
    XLFS_TRY(takeover.reopen_files(lock, calls));
    return takeover.restore_past(lock, calls);
  }

  Result<NodePtr> find_root(TreeLock& lock) {
    if (options_.bucket.empty()) return tree_.top();
    if (NodePtr root =
            XLFS_TRY(tree_.find_path(lock, concat(options_.bucket, '/', options_.prefix))))
      return root;
    return Error(ErrorCode::kNoSuchBucket, "no bucket ", options_.bucket);
  }

  void build_calls(const NodePtr& root) {
    const Backing& backing = *backing_;
    journal_.keep(*root);
    history_.emplace(backing, tree_, overlay_, settler_, options_, clock_, root);
    nodes_.emplace(tree_, overlay_, journal_, foreign_, *history_, options_, root);
    lookups_.emplace(backing, tree_, overlay_, settler_, *nodes_, *history_, quotas_, options_);
    names_.emplace(backing, tree_, overlay_, journal_, settler_, fence_, foreign_, conflicts_,
                   *nodes_, *history_, *lookups_, admission_, options_, clock_, logger_);
    data_.emplace(backing, tree_, overlay_, journal_, settler_, fence_, foreign_, held_files_,
                  cut_queue_, *nodes_, *history_, *names_, admission_, options_, clock_);
    attributes_.emplace(backing, tree_, overlay_, journal_, fence_, *nodes_, *history_, *lookups_,
                        *data_, admission_, options_, clock_);
    files_.emplace(
        FileSystem{*nodes_, *lookups_, *names_, *data_, *attributes_, handles_, memory_});
  }

  const std::unique_ptr<KeptMemory> own_memory_;
  SiteStore* const site_;
  const std::unique_ptr<Backing> backing_;
  const VolumeOptions options_;
  const Clock& clock_;
  const Logger& logger_;
  std::atomic<uint64_t> buffered_bytes_ = 0;
  KeptMemory& memory_ = own_memory_ ? *own_memory_ : *options_.memory;
  KeptHandles handles_{memory_};
  // The parts, from the bottom up. All are guarded by the tree's lock.
  Tree tree_{*backing_,
             {options_.uid, options_.gid, options_.umask, FileTime::of(clock_.now())},
             options_.inode_index};
  Journal journal_;
  Overlay overlay_{tree_, journal_, buffered_bytes_};
  ForeignChanges foreign_{backing_->store(), tree_, overlay_, journal_, clock_};
  HeldFiles held_files_{*backing_, tree_};
  ConflictLog conflicts_{clock_, logger_};
  const std::unique_ptr<RemoteConflicts> remote_conflicts_;
  Settler settler_{*backing_,   tree_,    overlay_, journal_, remote_conflicts_.get(),
                   held_files_, options_, clock_,   logger_};
  ParkedChanges parked_{tree_, overlay_, journal_, settler_, foreign_, clock_};
  MountFence fence_{tree_, overlay_, settler_, foreign_, parked_};
  CutQueue cut_queue_{tree_, overlay_, journal_, settler_, options_.peers};
  SettleScheduler scheduler_{*backing_, tree_, overlay_, journal_, settler_, options_, logger_};
  QuotaGuard quotas_{tree_, overlay_, settler_, options_};
  Admission admission_{*backing_,  tree_,   overlay_, journal_, settler_,
                       scheduler_, quotas_, options_, logger_};
  // These parts need the root, which is known only after recovery.
  std::optional<HistoryDirectory> history_;
  std::optional<KernelNodes> nodes_;
  std::optional<LookupCalls> lookups_;
  std::optional<NameCalls> names_;
  std::optional<DataCalls> data_;
  std::optional<AttributeCalls> attributes_;
  std::optional<FileSystem> files_;
};

Result<std::unique_ptr<Volume>> open_volume(SiteStore* site, SharedStore* shared,
                                            const VolumeOptions& options, const Clock& clock,
                                            const Logger& logger) {
  std::unique_ptr<Backing> backing =
      site != nullptr ? backing_for(*site, options.stores_patches, options.repair)
                      : backing_for(*shared);
  std::unique_ptr<RecordLog> log = XLFS_TRY(backing->store().open_journal());
  RecordLog& records = *log;
  std::unique_ptr<KeptMemory> own_memory;
  if (options.memory == nullptr) own_memory = XLFS_TRY(KeptMemory::open());
  KeptMemory& memory = own_memory ? *own_memory : *options.memory;
  if (memory.is_inherited()) XLFS_TRY(publish_kept_records(*backing, records, memory));
  auto verified_parts = drop_unbacked_records(*backing, records, logger);
  if (verified_parts && memory.is_inherited()) XLFS_TRY(check_nothing_lost(records, memory));
  if (!verified_parts) {
    backing->store().preserve_staged_parts();
    return verified_parts.error();
  }
  auto volume = std::make_unique<JournalledVolume>(site, shared, std::move(backing), std::move(log),
                                                   std::move(own_memory), options, clock, logger);
  XLFS_TRY(volume->start(records, verified_parts.take()));
  return volume;
}

}  // namespace

Result<std::unique_ptr<Volume>> Volume::open(SiteStore& store, const VolumeOptions& options,
                                             const Clock& clock, const Logger& logger) {
  return open_volume(&store, nullptr, options, clock, logger);
}

Result<std::unique_ptr<Volume>> Volume::open(SharedStore& store, const VolumeOptions& options,
                                             const Clock& clock, const Logger& logger) {
  // If this fails now, the first batch tries it again.
  std::ignore = store.recover();
  return open_volume(nullptr, &store, options, clock, logger);
}

}  // namespace xlfs
