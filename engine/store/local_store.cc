#include "engine/store/local_store.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/commit/committer.h"
#include "engine/commit/system_document.h"
#include "engine/crypto/sealed_document.h"
#include "engine/drive/posix_drive.h"
#include "engine/erasure/self_check.h"
#include "engine/fold/patch_folder.h"
#include "engine/heal/index_upkeep.h"
#include "engine/heal/loss_mender.h"
#include "engine/heal/upkeep.h"
#include "engine/index/indexed_reader.h"
#include "engine/meta/key_name.h"
#include "engine/meta/marker_history.h"
#include "engine/meta/sealed_version.h"
#include "engine/meta/version_view.h"
#include "engine/parts/compressed_part.h"
#include "engine/parts/encrypted_staging.h"
#include "engine/past/shadows.h"
#include "engine/past/snapshot_holds.h"
#include "engine/patch/composed_part.h"
#include "engine/read/bucket_loader.h"
#include "engine/read/listing.h"
#include "engine/store/log_move.h"
#include "engine/store/master_key_check.h"
#include "engine/store/pool_report.h"
#include "engine/store/reseal_pass.h"
#include "engine/store/set_aside_logs.h"
#include "engine/store/table_loader.h"

namespace xlfs {
namespace {

// The log is trimmed in the background at trim_bytes, and writers wait at this multiple of it.
constexpr uint64_t kUnflushedLimitFactor = 4;

std::string state_key(std::string_view name) {
  return concat(keys::kStatePrefix, name);
}

// A version that is asked for by its id may have moved to a shadow of its key.
template <typename Find>
auto in_key_or_shadow(std::string_view key, const std::optional<VersionId>& id, const Find& find) {
  const auto is_miss = [](const auto& result) {
    return result.is(ErrorCode::kNoSuchVersion, ErrorCode::kNotFound);
  };
  auto found = find(key);
  if (!id || !is_miss(found) || key.ends_with('/') || is_shadow(key)) return found;
  for (const std::string_view prefix : kShadowPrefixes) {
    if (auto shadowed = find(concat(prefix, key)); !is_miss(shadowed)) return shadowed;
  }
  return found;
}

// Builds the store's parts, and hands each call to the one whose job it is.
class ErasureStore final : public LocalStore {
  using Found = IndexedReader::Found;

 public:
  // `pools` refers to `options`. `problems` are those that the opening has met.
  ErasureStore(std::unique_ptr<const LocalStoreOptions> options, std::unique_ptr<Pools> pools,
               std::vector<std::string> problems, const Clock& clock, const Logger& logger)
      : own_options_(std::move(options)),
        pools_(std::move(pools)),
        problems_(std::move(problems)),
        logger_(logger),
        wiring_{*pools_,  reader_, opener_, buckets_, pins_,
                staging_, guards_, ring_,   clock,    logger} {}

  Result<void> start() {
    log_ = XLFS_TRY(CommitLog::open(wiring_, options_));
    XLFS_TRY(key_check_.verify(logger_));
    XLFS_TRY(load_buckets(wiring_, *log_));
    XLFS_TRY(load_snapshots(wiring_, *log_));
    guards_.add(lost_settings_);
    indexed_.emplace(log_->index(), reader_, opener_);
    // If this fails, the index is built in the background.
    std::ignore = check_index_at_start(wiring_, *log_);
    staging_.measure();
    committer_.emplace(wiring_, *log_, locks_,
                       options_.trim_bytes * (options_.background ? kUnflushedLimitFactor : 1));
    const auto heal = [this](auto bucket, auto key) { std::ignore = heal_key(bucket, key, {}); };
    mender_.emplace(LossMender::Wiring{*this, reader_, *committer_, logger_, heal});
    const auto count_uses = [this] {
      uint64_t count = uses_.count();
      for (Roster* set : pools_->sets()) count += staging_.of(set->id()).shards.uses().count();
      return count;
    };
    for (Roster* set : pools_->sets()) {
      healing_.emplace(
          set->id(),
          KeyHealer::Wiring{*set, reader_.of(set->id()), reader_, opener_, buckets_, *log_, locks_,
                            pins_, std::bind_front(&LossMender::fetch, &*mender_), count_uses});
    }
    upkeep_.emplace(wiring_, *log_, healing_, heal_queue_, options_);
    drain_.emplace(PoolDrain::Wiring{wiring_, *log_, *committer_, locks_, count_uses,
                                     [this] { return set_aside_.check_all_rescued(); },
                                     options_.on_pool_emptied});
    folder_.emplace(PatchFolder::Wiring{*this, reader_, opener_, buckets_, *committer_,
                                        log_->usage().patches(), wiring_.clock, logger_});
    if (options_.background) upkeep_->start();
    if (options_.background && options_.folds) folder_->start();
    if (options_.background && options_.drains && !pools_->is_one_set()) drain_->start();
    return {};
  }

  Result<std::vector<BucketInfo>> buckets() override {
    std::vector<BucketInfo> all;
    for (const BucketPtr& one : buckets_.all()) all.push_back(buckets_.info_of(*one));
    return all;
  }

  Result<BucketInfo> bucket(std::string_view name) override {
    return buckets_.info_of(*XLFS_TRY(buckets_.find(name)));
  }

  Result<ObjectVersion> stat(std::string_view bucket, std::string_view key) override {
    return stat(bucket, key, {});
  }
  Result<std::shared_ptr<const OpenVersion>> open(std::string_view bucket,
                                                  std::string_view key) override {
    return open(bucket, key, {});
  }
  Result<Child> child(std::string_view bucket, std::string_view prefix,
                      std::string_view name) override {
    return child(bucket, prefix, name, {});
  }

  Result<ObjectVersion> stat(std::string_view bucket, std::string_view key,
                             std::optional<VersionId> id) override {
    const BucketPtr home = XLFS_TRY(buckets_.find(bucket));
    auto found =
        in_key_or_shadow(key, id, [&](std::string_view at) { return opener_.stat(*home, at, id); });
    if (!id) indexed_->note_read(bucket, key, found ? Found(&*found) : found.error());
    return found;
  }

  Result<std::shared_ptr<const OpenVersion>> open(std::string_view bucket, std::string_view key,
                                                  std::optional<VersionId> id) override {
    uses_.note();
    const BucketPtr home = XLFS_TRY(buckets_.find(bucket));
    if (auto small = id ? indexed_->open_if_small(*home, key, *id) : nullptr) return small;
    auto opened =
        in_key_or_shadow(key, id, [&](std::string_view at) { return opener_.open(*home, at, id); });
    if (!id) indexed_->note_read(bucket, key, opened ? Found(&(*opened)->version) : opened.error());
    return opened;
  }

  Result<std::vector<ObjectVersion>> versions(std::string_view bucket,
                                              std::string_view key) override {
    std::vector<ObjectVersion> all;
    for (const StoredVersion& version : XLFS_TRY(XLFS_TRY(read_key(bucket, key)).versions())) {
      if (!is_visible(version)) continue;
      all.push_back(view_of(version));
      for (ObjectVersion& state : earlier_states(version)) all.push_back(std::move(state));
    }
    for (ObjectVersion& version : all) sealed_version::reveal(ring_, bucket, key, version);
    return all;
  }

  Result<std::vector<ObjectVersion>> entries(std::string_view bucket,
                                             std::string_view key) override {
    return entries_in(bucket, key, XLFS_TRY(read_key(bucket, key)));
  }

  Result<ListPage> list(const ListQuery& query) override {
    XLFS_TRY(buckets_.find(query.bucket));
    ListPage page = XLFS_TRY(indexed_->list(query));
    for (ListEntry& entry : page.entries) {
      if (entry.version) sealed_version::reveal(ring_, query.bucket, entry.key, *entry.version);
    }
    return page;
  }

  Result<void> walk(std::string_view bucket, std::string_view prefix, std::string_view after_key,
                    const std::function<bool(std::string_view key, std::span<const ObjectVersion>)>&
                        visit) override {
    XLFS_TRY(buckets_.find(bucket));
    KeyWalk keys(reader_, bucket, prefix, after_key);
    return keys.run([&](const std::string& key, const XlMeta& meta) -> Result<bool> {
      const std::vector<ObjectVersion> found = XLFS_TRY(entries_in(bucket, key, meta));
      return found.empty() || visit(key, found);
    });
  }

  Result<void> walk_all(std::string_view bucket, std::string_view after_key,
                        const std::function<bool(std::string_view key,
                                                 std::span<const ObjectVersion>)>& visit) override {
    XLFS_TRY(buckets_.find(bucket));
    KeyWalk keys(reader_, bucket, "", after_key);
    keys.include_damage();
    return keys.run([&](const std::string& key, const XlMeta& meta) -> Result<bool> {
      const auto found = entries_in(bucket, key, meta);
      return visit(key, found ? *found : std::span<const ObjectVersion>());
    });
  }

  Result<std::vector<std::string>> child_names(std::string_view bucket,
                                               std::string_view prefix) override {
    XLFS_TRY(buckets_.find(bucket));
    return names_on_drives(reader_, bucket, prefix);
  }

  Result<std::vector<std::string>> live_names(std::string_view bucket,
                                              std::string_view prefix) override {
    XLFS_TRY(buckets_.find(bucket));
    return indexed_->live_names(bucket, prefix);
  }

  Result<Child> child(std::string_view bucket, std::string_view prefix, std::string_view name,
                      std::optional<Moment> at) override {
    uses_.note();
    XLFS_TRY(buckets_.find(bucket));
    Child found = XLFS_TRY(at ? child_on_drives(reader_, bucket, prefix, name, at)
                              : indexed_->child(bucket, prefix, name));
    if (found.object) sealed_version::reveal(ring_, bucket, concat(prefix, name), *found.object);
    if (found.marker) sealed_version::reveal(ring_, bucket, concat(prefix, name), *found.marker);
    return found;
  }

  Result<std::unique_ptr<PartWriter>> stage(const StageOptions& options) override {
    uses_.note();
    XLFS_TRY(committer_->check_writable());
    return parts_.stage(options);
  }
  PartPtr hold(std::string bytes, std::optional<PartId> id) override {
    return Staging::hold(std::move(bytes), id);
  }
  PartPtr zeros(uint64_t size_bytes) override { return std::make_shared<ZeroPart>(size_bytes); }
  Result<PartPtr> restage(const PartPtr& part) override {
    if (as_composed(part) == nullptr) return parts_.restage(part);
    // The layers of a version are all encrypted, or all plain.
    const PartPtr source = main_source_of(part);
    const bool encrypts = is_stored_encrypted(source);
    return stage_copy(*this, *part, {.like = source, .settling = true, .encrypt = encrypts});
  }
  Result<void> flush_parts(std::span<const PartPtr> parts) override { return parts_.flush(parts); }
  Result<PartPtr> recover_part(std::string_view reference, bool flushed) override {
    return parts_.recover(reference, flushed);
  }
  void discard_unrecovered_parts() override { staging_.discard_unrecovered(); }
  void preserve_staged_parts() override { staging_.preserve_all(); }

  Result<CommittedBatch> commit(Batch batch) override {
    uses_.note();
    std::vector<std::string> deleted;
    for (const Operation& operation : batch.operations) {
      if (const auto* const removal = std::get_if<DeleteKey>(&operation))
        deleted.push_back(concat(removal->bucket, '/', removal->key));
    }
    Result<CommittedBatch> committed = committer_->commit(std::move(batch));
    // A key that had vanished from the drives is deleted by doing nothing, but may have a row.
    if (!committed) deleted.clear();
    for (const std::string& path : deleted) log_->index().cross_check(path, std::nullopt);
    if (log_->unflushed_bytes() > options_.trim_bytes) upkeep_->request_trim();
    if (committed) key_check_.note_if_used_by(*committed);
    return committed;
  }
  void add_listener(ChangeListener& listener) override { committer_->add_listener(listener); }
  void remove_listener(ChangeListener& listener) override { committer_->remove_listener(listener); }

  void add_guard(WriteGuard& guard) override { guards_.add(guard); }
  void remove_guard(WriteGuard& guard) override { guards_.remove(guard); }
  Result<void> check_write(const WriteIntent& intent) override { return guards_.admit(intent); }
  const StoreUsage& usage() override { return log_->usage(); }
  uint64_t used_bytes(std::string_view bucket) override { return log_->usage().used_bytes(bucket); }

  bool can_encrypt() const override { return ring_.has_key(); }
  std::vector<std::string> master_key_names() const override { return ring_.ids(); }
  Result<std::string> encrypt_record(std::string_view bytes) override {
    return ring_.encrypt_record(bytes);
  }
  Result<std::string> decrypt_record(std::string_view bytes) override {
    return ring_.decrypt_record(bytes);
  }
  Result<std::string> open_document(std::string_view key, std::string_view bytes) override {
    return sealed_document::open(ring_, key, bytes);
  }
  std::string seal_document(std::string_view key, std::string_view document) override {
    return sealed_document::seal(ring_, key, document);
  }
  Result<ResealReport> reseal(const ResealProgress& progress) override {
    XLFS_TRY(ring_.check_has_key());
    XLFS_TRY(key_check_.note());
    return reseal_store({ring_, reader_, opener_, buckets_, *committer_}, progress);
  }

  Result<void> check_room(uint64_t bytes, uint64_t files) override {
    XLFS_TRY(committer_->check_writable());
    if (bytes == 0 && files == 0) return {};
    if (!options_.background) staging_.measure();
    Result<void> room = staging_.check_room(bytes, files);
    if (!room) upkeep_->request_trim();
    return room;
  }

  Result<Capacity> capacity() override {
    if (!options_.background) staging_.measure();
    return staging_.capacity();
  }

  Result<std::unique_ptr<RecordLog>> open_journal() override {
    return XLFS_TRY(log_->open_log("journal", log_->journal_mark()));
  }
  uint64_t journal_mark() override { return log_->journal_mark(); }

  void announce_closing() override {
    for (Roster* set : pools_->sets()) {
      for (const int position : set->drives().all())
        set->drives().drive(position).announce_closing();
    }
  }

  Result<void> flush() override { return log_->flush_and_trim(); }

  Result<void> close() override {
    if (closed_.exchange(true)) return {};
    announce_closing();
    drain_->stop();
    folder_->stop();
    upkeep_->stop();
    committer_->close();
    Result<void> flushed = log_->flush_and_trim();
    // A site that could not be written has nothing to flush.
    if (!flushed && log_->unflushed_bytes() == 0) flushed = {};
    for (Roster* set : pools_->sets()) set->drives().unlock_all();
    return flushed;
  }

  Uuid deployment_id() const override { return pools_->deployment(); }

  StoreStatus status() override {
    StoreStatus status = describe_pools(*pools_, staging_, *upkeep_, *drain_);
    status.writable = committer_->check_writable().ok();
    status.problems = lost_settings_.problems();
    status.problems.insert(status.problems.end(), problems_.begin(), problems_.end());
    status.has_whole_index = log_->index().is_whole();
    status.unfolded = log_->usage().patches().total();
    return status;
  }

  Result<void> add_pool(const std::vector<std::string>& paths, std::optional<int> parity) override {
    XLFS_TRY(committer_->check_writable());
    return pools_->add(paths, parity);
  }

  Result<void> set_draining(int pool, bool drains) override {
    XLFS_TRY(committer_->check_writable());
    if (pool < 1 || std::cmp_greater(pool, pools_->record().pools.size()))
      return invalid("the site has no pool ", pool);
    XLFS_TRY(pools_->change_state(pool - 1, [pool, drains](PoolState& state) -> Result<void> {
      if (state == PoolState::kJoining) return invalid("pool ", pool, " has not joined yet");
      if (state > PoolState::kDraining)
        return drains ? Result<void>() : invalid("pool ", pool, " has been emptied already");
      state = drains ? PoolState::kDraining : PoolState::kActive;
      return {};
    }));
    drain_->hurry();
    return {};
  }

  void set_peers(std::vector<Uuid> peers) override {
    const bool has_peers = !peers.empty();
    buckets_.set_peers(std::move(peers));
    if (has_peers) record_versioning();
  }
  std::vector<Uuid> peers() override { return buckets_.peers(); }

  void set_term(TermId term) override {
    const auto no_batches = locks_.lock_everything();
    buckets_.set_term(term);
  }

  std::optional<std::chrono::nanoseconds> history_of(std::string_view bucket) const override {
    return options_.history_bucket.empty() || options_.history_bucket == bucket ? options_.history
                                                                                : std::nullopt;
  }

  bool keeps_history() const override { return options_.history.has_value(); }

  Snapshots snapshots() override { return buckets_.snapshots(); }

  Result<void> edit_snapshots(const SnapshotEdit& edit) override {
    const auto next = std::make_shared<std::vector<Snapshot>>();
    bool is_unchanged = false;
    const auto plan_edit = [&](BatchPlan& plan) -> Result<void> {
      *next = *snapshots();
      XLFS_TRY(edit(*next, BatchId{static_cast<uint64_t>(last_batch()) + 1}));
      std::ranges::stable_sort(*next, {}, &Snapshot::taken_at);
      is_unchanged = *next == *snapshots();
      return is_unchanged ? Error(ErrorCode::kExists, "nothing changes")
                          : plan.replace_snapshots(*next);
    };
    const auto committed =
        committer_->commit_quietly(std::nullopt, Writer::kInternal, plan_edit,
                                   [&](const CommittedBatch&) { buckets_.set_snapshots(next); });
    return committed || is_unchanged ? Result<void>() : committed.error();
  }

  std::unique_ptr<Lease> pause_clients() override { return committer_->pause_clients(); }

  void set_dispute_check(DisputeCheck check) override { dispute_check_ = std::move(check); }
  const DisputeCheck& dispute_check() const override { return dispute_check_; }

  BatchId last_batch() override { return log_->last_batch(); }
  Result<std::vector<CommittedBatch>> changes(BatchId after, size_t limit) override {
    std::vector<CommittedBatch> batches = XLFS_TRY(log_->changes().read(after, limit));
    while (!batches.empty() && batches.back().id > last_batch()) batches.pop_back();
    return batches;
  }
  void release_changes(std::optional<BatchId> last) override { log_->changes().release(last); }
  void hold_changes(std::string_view holder, std::optional<BatchId> after) override {
    log_->changes().hold(holder, after);
  }

  Result<void> save_state(std::string_view name, std::string_view bytes) override {
    Batch batch{Writer::kInternal};
    batch.operations.emplace_back(
        put_system_document(state_key(name), std::string(bytes), wiring_.clock.now()));
    XLFS_TRY(committer_->commit_quietly(batch));
    return {};
  }

  Result<std::string> load_state(std::string_view name) override {
    return opener_.read_whole(*XLFS_TRY(buckets_.find(keys::kSystemBucket)), state_key(name));
  }

  Result<std::optional<SetAsideChanges>> set_aside_changes() override {
    auto changes = XLFS_TRY(set_aside_.oldest());
    if (!changes) return changes;
    // Counting the buckets finds these too, but a clean stop may come before that ends.
    for (const std::string& path : changes->patched_paths) {
      const auto found = reader_.read(path);
      if (const auto entries = found ? found->meta.versions() : found.error())
        log_->usage().patches().set(path,
                                    unfolded_bytes_of(split_object_path(path).second, *entries));
    }
    return changes;
  }
  Result<void> note_rescued(uint64_t epoch) override { return set_aside_.note_rescued(epoch); }

  Result<HealReport> heal(const HealOptions& options, const HealProgress& progress) override {
    return upkeep_->heal(options, progress);
  }

  Result<HealReport> heal_key(std::string_view bucket, std::string_view key,
                              const HealOptions& options) override {
    if (closed_) return Error(ErrorCode::kUnavailable, "the store is closed");
    XLFS_TRY(buckets_.find(bucket));
    XLFS_TRY(check_key(key));
    return upkeep_->heal_key(object_path(bucket, key), options);
  }

  void set_repair_sources(RepairSources sources) override {
    mender_->set_sources(std::move(sources));
  }
  StoreRepair& repair() override { return *mender_; }

  Result<void> forget_marker_states(std::string_view bucket, std::string_view key,
                                    Timestamp time) override {
    // Most markers have nothing to forget, and then no batch is needed.
    const auto marker = XLFS_TRY(current_version(XLFS_TRY(read_key(bucket, key))));
    const Snapshots all = snapshots();
    if (!marker || states_since(*marker, time, needed_by(all, bucket, key)).size() ==
                       earlier_states(*marker).size())
      return {};
    const auto forget = [&](BatchPlan& plan) -> Result<void> {
      XLFS_TRY(plan.key(std::string(bucket), std::string(key)))->forget_states(time);
      return {};
    };
    const std::unordered_set<std::string> paths{object_path(bucket, key)};
    XLFS_TRY(committer_->commit_quietly(paths, Writer::kInternal, forget));
    return {};
  }

  Result<void> fold_oldest(std::string_view bucket, std::string_view key) override {
    return folder_->fold_oldest(object_path(bucket, key));
  }

  Result<void> fold_all(const FoldProgress& progress) override {
    return options_.folds ? folder_->fold_all(progress) : Result<void>();
  }

  Result<void> maintain() override {
    if (options_.folds) folder_->run_once();
    if (options_.drains) drain_->run_once();
    return upkeep_->run_once();
  }

 private:
  Result<XlMeta> read_key(std::string_view bucket, std::string_view key) {
    XLFS_TRY(buckets_.find(bucket));
    if (!check_key(key)) return XlMeta();
    return XLFS_TRY(reader_.read(object_path(bucket, key))).meta;
  }

  Result<std::vector<ObjectVersion>> entries_in(std::string_view bucket, std::string_view key,
                                                const XlMeta& meta) const {
    std::vector<ObjectVersion> entries;
    for (StoredVersion& version : XLFS_TRY(meta.versions())) {
      if (version.is_free() || is_support(version)) continue;
      sealed_version::reveal(ring_, bucket, key, entries.emplace_back(view_of(std::move(version))));
    }
    return entries;
  }

  // Peers force versioning on for every key in any case. Storing the setting keeps it on after the
  // last peer has left, and shows it to MinIO.
  void record_versioning() {
    Batch batch{Writer::kInternal};
    for (const BucketPtr& one : buckets_.all()) {
      const BucketInfo& info = one->metadata.info;
      if (info.versioning == Versioning::kEnabled && one->metadata.exclusions.prefixes.empty())
        continue;
      batch.operations.emplace_back(enable_versioning(info.name, wiring_.clock.now()));
    }
    if (batch.operations.empty()) return;
    const auto recorded = committer_->commit_quietly(batch);
    if (!recorded) logger_.warn("cannot record that versioning is on: " + recorded.error().message);
  }

  const std::unique_ptr<const LocalStoreOptions> own_options_;
  const LocalStoreOptions& options_ = *own_options_;
  const std::unique_ptr<Pools> pools_;
  const std::vector<std::string> problems_;
  const Logger& logger_;
  UseCounter uses_;
  HealQueue heal_queue_;
  const SetDamageReport report_damage_ = std::bind_front(&HealQueue::add, &heal_queue_);
  Pins pins_;
  PoolStaging staging_{*pools_, pins_, report_damage_,
                       [this] {
                         if (!log_->flush_and_trim()) staging_.measure();
                       },
                       logger_};
  const KeyRing ring_{options_.master_key};
  MasterKeyCheck key_check_{*this, ring_};
  EncryptedStaging parts_{staging_, ring_};
  PendingKeys pending_keys_;
  KeyReader reader_{*pools_, pending_keys_, report_damage_};
  BucketTable buckets_{pins_, options_.encrypts_all};
  VersionOpener opener_{reader_, staging_, pins_, ring_};
  DisputeCheck dispute_check_;
  KeyLocks locks_;
  LostSettingsGuard lost_settings_{buckets_};
  GuardList guards_;
  const CommitLog::Wiring wiring_;
  SetAsideLogs set_aside_{*pools_, opener_, parts_, logger_};
  std::unique_ptr<CommitLog> log_;
  std::optional<IndexedReader> indexed_;
  std::optional<Committer> committer_;
  std::optional<LossMender> mender_;
  BySet<KeyHealer::Wiring> healing_;
  std::atomic<bool> closed_ = false;
  std::optional<Upkeep> upkeep_;
  std::optional<PatchFolder> folder_;
  std::optional<PoolDrain> drain_;
};

}  // namespace

Result<std::unique_ptr<LocalStore>> LocalStore::open_drives(
    std::vector<std::shared_ptr<Drive>> drives, const LocalStoreOptions& options,
    const Clock& clock, const Logger& logger) {
  XLFS_TRY(check_erasure_code());
  auto own_options = std::make_unique<const LocalStoreOptions>(options);
  std::vector<std::string> problems;
  auto pools = XLFS_TRY(open_pools_with_logs_in_place(drives, *own_options, logger, problems));
  auto store = std::make_unique<ErasureStore>(std::move(own_options), std::move(pools),
                                              std::move(problems), clock, logger);
  XLFS_TRY(store->start());
  return store;
}

Result<std::unique_ptr<LocalStore>> LocalStore::open_directories(
    const std::vector<std::string>& paths, const LocalStoreOptions& options, const Clock& clock,
    const Logger& logger) {
  std::vector<std::shared_ptr<Drive>> drives;
  drives.reserve(paths.size());
  for (const std::string& path : paths) drives.push_back(make_posix_drive(path));
  return open_drives(std::move(drives), options, clock, logger);
}

}  // namespace xlfs
