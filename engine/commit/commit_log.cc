#include "engine/commit/commit_log.h"

#include "engine/drive/ballast.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"
#include "engine/parts/flush_list.h"

namespace xlfs {

CommitLog::CommitLog(const Wiring& wiring, const LocalStoreOptions& options)
    : wiring_(wiring), pools_(wiring.pools), options_(options) {}

Result<std::unique_ptr<CommitLog>> CommitLog::open(const Wiring& wiring,
                                                   const LocalStoreOptions& options) {
  std::unique_ptr<CommitLog> log(new CommitLog(wiring, options));
  XLFS_TRY(log->recover());
  return log;
}

Result<std::unique_ptr<MirroredLog>> CommitLog::open_log(std::string_view name, Sequence floor) {
  const std::string directory = paths::log_directory(pools_.start_state().epoch, name);
  SetParts& home = wiring_.staging.of(pools_.log_set().id());
  const auto on_growth = [&space = home.space](uint64_t bytes) { space.note_written({bytes}); };
  return MirroredLog::open(home.drives, {directory, options_.log_segment_bytes, floor, on_growth},
                           wiring_.logger);
}

bool CommitLog::has_truth(Roster& set) const {
  return !wiring_.reader.of(set.id()).electorate().verified ||
         !(set.drives().online() & set.drives().current()).empty();
}

Result<void> CommitLog::check_writable() const {
  for (Roster* set : pools_.sets()) {
    XLFS_TRY(set->drives().check_write_quorum(set->drives().online()));
    if (!has_truth(*set))
      return Error(ErrorCode::kNoQuorum, "no up-to-date drive can be written; see xlfs status");
  }
  return check_not_stalled();
}

Result<void> CommitLog::check_not_stalled() const {
  if (!stalled_) return {};
  return Error(ErrorCode::kNoQuorum, "too few drives took the last batch; see xlfs status");
}

Result<void> CommitLog::commit(ReadyBatch& batch) {
  const auto is_staged = [](const auto& key) { return key->staged_meta.has_value(); };
  std::unique_lock guessing(guess_mutex_, std::defer_lock);
  if (!batch.is_alone && std::ranges::any_of(batch.record.keys, is_staged) && guessing.try_lock())
    XLFS_TRY(stage_early(batch));
  Waiter self{batch};
  groups_.join(self, [this](std::span<Waiter* const> waiters, const auto& end_turn) {
    std::unique_lock ordering(order_mutex_);
    std::list<ReadyBatch> fillers;
    const std::vector<ReadyBatch*> group = log_group(waiters, fillers);
    if (group.empty()) return;
    const std::lock_guard applying(apply_mutex_);
    ordering.unlock();
    end_turn();
    apply(group);
  });
  return self.result;
}

Result<void> CommitLog::stage_early(ReadyBatch& batch) {
  constexpr uint64_t kMostIdsLeft = 1024;
  const Sequence before = log_->last();
  XLFS_TRY(give_id(batch, before + 1 + ids_to_leave_));
  const Sequence after = std::max(log_->last(), before);
  ids_to_leave_ = std::min(std::max(4 * (after - before), ids_to_leave_ / 2), kMostIdsLeft);
  return {};
}

Result<void> CommitLog::give_id(ReadyBatch& batch, Sequence id) {
  batch.staged_for = 0;
  batch.record.batch.id = BatchId{id};
  for (std::string* field : batch.id_fields) *field = std::to_string(id);
  for (const auto& key : batch.record.keys) key->pack();
  for (const auto& [set, drives] : batch.record.prepared) XLFS_TRY(stage_metadata(batch, set));
  batch.staged_for = id;
  return {};
}

Result<void> CommitLog::finish_record(ReadyBatch& batch, Sequence id) {
  XLFS_TRY(check_writable());
  batch.record.batch.committed_at = wiring_.clock.now();
  if (batch.staged_for != id) XLFS_TRY(give_id(batch, id));
  lender_.lend_to(batch.record);
  return {};
}

Result<void> CommitLog::stage_metadata(ReadyBatch& batch, SetId set) {
  DriveSet& drives = pools_.drives(set);
  std::vector<std::shared_ptr<const KeyChange>> keys;
  FlushList unflushed;
  for (const auto& key : batch.record.keys) {
    if (!key->staged_meta || key->set != set) continue;
    key->fingerprint = key->packed->fingerprint(key->before, key->kept);
    keys.push_back(key);
    unflushed.add(paths::join(paths::kPending, key->staged_meta->str()));
    unflushed.add(paths::kPending);
  }
  if (keys.empty()) return {};
  const auto write = [keys](Drive& drive, int position) -> Result<void> {
    for (const auto& key : keys) {
      XLFS_TRY(report_progress());
      const MetaCopy old = XLFS_TRY(MetaCopy::read(
          drive, key->path, MetaCopy::Extent::kWithInlineData, Drive::Wait::kAllowed));
      if (key->kept > 0 && (old.meta.size() != key->before.size() ||
                            old.meta.fingerprint() != key->before.fingerprint())) {
        return Error(ErrorCode::kCorrupt, key->path, " has changed on ", drive.name());
      }
      const std::string path = paths::join(paths::kPending, key->staged_meta->str());
      const std::string file = key->file_for(position, old.meta);
      XLFS_TRY(using_ballast(drive, [&] { return write_file(drive, path, file); }));
    }
    return {};
  };
  const Outcomes outcomes = drives.run(batch.record.prepared[set] & drives.online(), write);
  for (const auto& [position, error] : outcomes.failures) {
    const bool enough = outcomes.succeeded.count() >= drives.write_quorum();
    if (error.code == ErrorCode::kNoSpace && !enough) return error;
    drives.set_offline(position, error);
  }
  batch.record.prepared[set] = unflushed.flush(drives, outcomes.succeeded);
  return check_writable();
}

std::vector<ReadyBatch*> CommitLog::log_group(std::span<Waiter* const> waiters,
                                              std::list<ReadyBatch>& fillers) {
  const Sequence before = log_->last();
  std::vector<ReadyBatch*> group;
  for (Waiter* waiter : waiters) {
    while (before + group.size() + 1 < waiter->batch.staged_for) {
      CommitRecord& record = fillers.emplace_back().record;
      record.batch = {BatchId{before + group.size() + 1}, Writer::kInternal, wiring_.clock.now()};
      record.usage.emplace();
      group.push_back(&fillers.back());
    }
    // A batch that cannot be prepared fails alone.
    waiter->result = finish_record(waiter->batch, before + group.size() + 1);
    if (waiter->result) group.push_back(&waiter->batch);
  }
  if (group.empty()) return group;

  uint64_t bytes = 0;
  for (const ReadyBatch* batch : group) {
    std::string record = batch->record.encode();
    bytes += record.size();
    log_->append_owned(std::move(record));
  }
  const Result<void> synced = log_->sync(log_->last());
  if (synced) {
    pins_of_failed_.clear();
    for (const ReadyBatch* batch : group) lender_.note_logged(batch->record);
    unflushed_bytes_ += bytes;
    return group;
  }
  log_->abandon_after(before);
  for (Waiter* waiter : waiters) {
    if (!waiter->result) continue;
    waiter->result = synced;
    waiter->batch.staged_for = 0;
    const std::vector<Pin>& pins = waiter->batch.pins;
    pins_of_failed_.insert(pins_of_failed_.end(), pins.begin(), pins.end());
  }
  return {};
}

void CommitLog::add_to_index(const CommitRecord& record) {
  for (const RemovedBucket& bucket : record.removed_buckets) index_->remove_bucket(bucket.name);
  for (const std::string& bucket : record.made_buckets) index_->make_bucket(bucket);
  index_->add(record.keys);
}

void CommitLog::show(const std::vector<ReadyBatch*>& group) {
  for (const ReadyBatch* batch : group) {
    if (batch->record.journal_mark != 0) journal_mark_ = batch->record.journal_mark;
    changes_->add(batch->record.batch);
    ++applied_;
    if (batch->on_shown) batch->on_shown(batch->record.batch);
  }
}

// The batches are durable by now, so they succeed whatever happens here.
void CommitLog::apply(const std::vector<ReadyBatch*>& group) {
  std::vector<CommitRecord> records;
  for (const ReadyBatch* batch : group) {
    usage_->add(batch->record);
    wiring_.reader.pending_keys().add(batch->record.keys);
    add_to_index(batch->record);
    wiring_.buckets.apply(batch->buckets);
    CommitRecord& record = records.emplace_back(CommitRecord{{batch->record.batch.id}});
    record.prepared = batch->record.prepared;
    record.removed_buckets = batch->record.removed_buckets;
    record.made_buckets = batch->record.made_buckets;
    record.keys = batch->record.keys;
  }
  // Otherwise the batches are shown last, since pending keys are slower to read.
  const bool is_urgent =
      std::ranges::any_of(group, [](const ReadyBatch* batch) { return bool(batch->on_shown); });
  if (is_urgent) show(group);
  BySet<DriveMask> touched = pools_.online();
  std::erase_if(touched, [&records](const auto& set) {
    return std::ranges::none_of(records, [&](const auto& one) { return one.touches(set.first); });
  });
  pools_.write(
      touched,
      [records = std::move(records)](Drive& drive, SetId set, int position) -> Result<void> {
        for (const CommitRecord& record : records) {
          if (XLFS_TRY(apply_record(drive, set, position, record, nullptr))) continue;
          return Error(ErrorCode::kIo, "files have vanished from " + drive.name());
        }
        return {};
      });
  clear_pending_keys();
  if (stalled_)
    wiring_.logger.error("too few drives took a batch; the site is read-only until they do");
  if (!is_urgent) show(group);
}

// The online drives have every batch. If they are enough, the other drives stop being current and
// the pending keys are dropped. Otherwise the store stalls.
void CommitLog::clear_pending_keys() {
  const BySet<DriveMask> online = pools_.online();
  const auto took_it = [this](Roster* set) { return has_truth(*set); };
  if (!pools_.check_write_quorum(online) || !std::ranges::all_of(pools_.sets(), took_it)) {
    stalled_ = true;
    return;
  }
  for (const auto& [set, taken] : online) {
    DriveSet& drives = pools_.drives(set);
    for (const int position : drives.all() - taken) drives.set_current(position, false);
  }
  wiring_.reader.pending_keys().clear();
  stalled_ = false;
}

Result<void> CommitLog::count_usage(const std::function<bool()>& cancelled) {
  if (!XLFS_TRY(usage_->count(wiring_.reader, cancelled))) return {};
  const std::lock_guard lock(trim_mutex_);
  flushed_.reset();
  return {};
}

}  // namespace xlfs
