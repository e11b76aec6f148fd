#include "engine/commit/commit_log.h"

#include "engine/commit/sweep.h"
#include "engine/drive/ballast.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"
#include "engine/parts/flush_list.h"

namespace xlfs {

CommitLog::CommitLog(const Wiring& wiring, const LocalStoreOptions& options)
    : wiring_(wiring), drives_(wiring.roster.drives()), options_(options) {}

Result<std::unique_ptr<CommitLog>> CommitLog::open(const Wiring& wiring,
                                                   const LocalStoreOptions& options) {
  std::unique_ptr<CommitLog> log(new CommitLog(wiring, options));
  XLFS_TRY(log->recover());
  return log;
}

Result<std::unique_ptr<MirroredLog>> CommitLog::open_log(std::string_view name, Sequence floor) {
  const std::string directory = paths::log_directory(wiring_.roster.start_state().epoch, name);
  const auto on_growth = [&space = wiring_.space](uint64_t bytes) { space.note_written({bytes}); };
  return MirroredLog::open(drives_, {directory, options_.log_segment_bytes, floor, on_growth},
                           wiring_.logger);
}

Result<void> CommitLog::recover() {
  const DriveState& start = wiring_.roster.start_state();
  log_ = XLFS_TRY(open_log("commit", start.applied));
  changes_ = std::make_unique<ChangeLog>(drives_, paths::log_directory(start.epoch, "changes"),
                                         BatchId{start.applied});
  wiring_.reader.set_verified(start.verified);
  applied_ = log_->last();
  journal_mark_ = start.journal_mark;
  usage_ = std::make_unique<UsageLedger>(drives_, wiring_.buckets, wiring_.clock,
                                         paths::log_directory(start.epoch, "usage"),
                                         BatchId{start.applied}, last_batch());

  bool states_hold = start.parity == static_cast<uint64_t>(drives_.parity());
  for (const int position : drives_.reachable()) {
    const Roster::RecordedState recorded = wiring_.roster.recorded_state(position);
    const bool has_all = recorded.applied == applied_;
    states_hold = states_hold && has_all;
    drives_.set_current(position, !recorded.healing && (has_all || drives_.online().has(position)));
  }
  const DriveMask online = drives_.online();
  const DriveMask redone = XLFS_TRY(redo(online, [&](const CommitRecord& record) {
    if (record.batch.id <= BatchId{start.applied}) return;
    changes_->add(record.batch);
    usage_->add(record);
    if (record.journal_mark != 0) journal_mark_ = record.journal_mark;
  }));
  for (const int position : online - redone) drives_.set_current(position, false);

  if (drives_.current().empty() && drives_.online() == drives_.all()) {
    // No better drive can turn up, so the drives vote, as they do after MinIO.
    wiring_.logger.warn("no drive is known to be up to date, so all will be rescanned");
    for (const int position : drives_.all()) drives_.set_current(position, true);
    wiring_.reader.set_verified(false);
    states_hold = false;
  } else if (start.verified && drives_.current().empty()) {
    std::string message = "none of these drives is up to date; reconnect the others";
    for (const int position : (drives_.all() - drives_.online()).take(1)) {
      message += ": " + drives_.reason(position);
    }
    return Error(ErrorCode::kNoQuorum, message);
  }
  if (states_hold) {
    flushed_ = applied_;
  } else if (const auto flushed = flush_drives({}, false); !flushed) {
    wiring_.logger.warn("cannot flush the drives yet: " + flushed.error().message);
  }
  return {};
}

Result<DriveMask> CommitLog::redo(DriveMask drives,
                                  const std::function<void(const CommitRecord&)>& note) {
  const Sequence oldest = log_->first();
  Sequence first = note ? wiring_.roster.start_state().applied + 1 : applied_ + 1;
  std::array<uint64_t, kMaxDrives> applied{};
  for (const int position : drives) {
    applied[position] = wiring_.roster.recorded_state(position).applied;
    first = std::min(first, applied[position] + 1);
    if (applied[position] + 1 < oldest) drives_.set_current(position, false);
  }

  const auto index = std::make_shared<RedoIndex>();
  BorrowedPayloads borrowed;
  XLFS_TRY(log_->read(first, [&](Sequence, std::string_view bytes) -> Result<void> {
    const CommitRecord record = XLFS_TRY(CommitRecord::decode(bytes));
    index->add(record);
    borrowed.note_wanted(record);
    if (note) note(record);
    return {};
  }));
  XLFS_TRY(log_->read(first, [&](Sequence sequence, std::string_view bytes) -> Result<void> {
    const auto record = std::make_shared<CommitRecord>(XLFS_TRY(CommitRecord::decode(bytes)));
    borrowed.fill(*record);
    const DriveMask behind =
        drives.where([&](int position) { return applied[position] < sequence; });
    const auto outcomes = drives_.gather<bool>(behind, [record, index](Drive& drive, int position) {
      return apply_record(drive, position, *record, index.get());
    });
    for (const auto& [position, error] : outcomes.failures) {
      drives_.set_offline(position, error);
      drives.remove(position);
    }
    for (const int position : outcomes.succeeded) {
      if (!*outcomes.values[position]) drives_.set_current(position, false);
    }
    return {};
  }));
  return drives;
}

Result<void> CommitLog::check_writable() const {
  XLFS_TRY(drives_.check_write_quorum(drives_.online()));
  const bool has_truth =
      !wiring_.reader.electorate().verified || !(drives_.online() & drives_.current()).empty();
  if (has_truth) return check_not_stalled();
  return Error(ErrorCode::kNoQuorum, "no up-to-date drive can be written; see xlfs status");
}

Result<void> CommitLog::check_not_stalled() const {
  if (!stalled_) return {};
  return Error(ErrorCode::kNoQuorum, "too few drives took the last batch; see xlfs status");
}

Result<void> CommitLog::commit(ReadyBatch& batch) {
  Waiter self{batch};
  groups_.join(self, [this](std::span<Waiter* const> waiters, const auto& end_turn) {
    std::unique_lock ordering(order_mutex_);
    const std::vector<ReadyBatch*> group = log_group(waiters);
    if (group.empty()) return;
    const std::lock_guard applying(apply_mutex_);
    ordering.unlock();
    end_turn();
    apply(group);
  });
  return self.result;
}

Result<void> CommitLog::finish_record(ReadyBatch& batch, Sequence id) {
  XLFS_TRY(check_writable());
  batch.record.batch.id = BatchId{id};
  batch.record.batch.committed_at = wiring_.clock.now();
  for (std::string* field : batch.id_fields) *field = std::to_string(id);
  for (const auto& key : batch.record.keys) key->pack();
  lender_.lend_to(batch.record);
  return stage_metadata(batch);
}

Result<void> CommitLog::stage_metadata(ReadyBatch& batch) {
  std::vector<std::shared_ptr<const KeyChange>> keys;
  FlushList unflushed;
  for (const auto& key : batch.record.keys) {
    if (!key->staged_meta) continue;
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
  const Outcomes outcomes = drives_.run(batch.record.prepared & drives_.online(), write);
  for (const auto& [position, error] : outcomes.failures) {
    const bool enough = outcomes.succeeded.count() >= drives_.write_quorum();
    if (error.code == ErrorCode::kNoSpace && !enough) return error;
    drives_.set_offline(position, error);
  }
  batch.record.prepared = unflushed.flush(drives_, outcomes.succeeded);
  return check_writable();
}

std::vector<ReadyBatch*> CommitLog::log_group(std::span<Waiter* const> waiters) {
  const Sequence before = log_->last();
  std::vector<ReadyBatch*> group;
  for (Waiter* waiter : waiters) {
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
    const std::vector<Pin>& pins = waiter->batch.pins;
    pins_of_failed_.insert(pins_of_failed_.end(), pins.begin(), pins.end());
  }
  return {};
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
  drives_.write(drives_.online(),
                [records = std::move(records)](Drive& drive, int position) -> Result<void> {
                  for (const CommitRecord& record : records) {
                    if (XLFS_TRY(apply_record(drive, position, record, nullptr))) continue;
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
  const DriveMask online = drives_.online();
  if (online.count() < drives_.write_quorum() ||
      (wiring_.reader.electorate().verified && (online & drives_.current()).empty())) {
    stalled_ = true;
    return;
  }
  for (const int position : drives_.all() - online) drives_.set_current(position, false);
  wiring_.reader.pending_keys().clear();
  stalled_ = false;
}

Result<DriveMask> CommitLog::flush_drives(DriveMask healed, bool verify) {
  std::unique_lock lock(order_mutex_);
  std::unique_lock applying(apply_mutex_);
  XLFS_TRY(check_writable());
  const uint64_t last = applied_;
  const uint64_t mark = journal_mark_;
  const uint64_t bytes = unflushed_bytes_;
  const DriveMask online = drives_.online();
  const DriveMask current = drives_.current() | healed;
  const UsageLedger::State usage = usage_->state();
  lender_.note_flush();
  applying.unlock();
  lock.unlock();
  if (flushed_ == last && healed.empty()) return online;

  changes_->save(BatchId{last}, online);
  usage_->save(usage, BatchId{last}, online & drives_.online());
  DriveMask flushed = drives_.write(
      online & drives_.online(), [](Drive& drive, int) { return drive.sync_all(); },
      DriveSet::Pace::kSlow);
  // Without a quorum the log is still what keeps the batches safe, so the states must not advance.
  XLFS_TRY(drives_.check_write_quorum(flushed));
  verify = (verify && flushed == drives_.all()) || wiring_.reader.electorate().verified;
  if (verify && (flushed & current).empty()) {
    return Error(ErrorCode::kNoQuorum, "no up-to-date drive can be flushed; see xlfs status");
  }
  for (const int position : online - flushed) drives_.set_current(position, false);
  flushed = wiring_.roster.write_states(flushed, current, last, mark, verify);
  XLFS_TRY(drives_.check_write_quorum(flushed));

  lock.lock();
  applying.lock();
  for (const int position : healed& flushed& drives_.online()) drives_.set_current(position, true);
  if (drives_.current() == drives_.all()) wiring_.reader.set_verified(verify);
  unflushed_bytes_ -= bytes;
  flushed_ = last;
  applying.unlock();
  Result<void> trimmed = log_->trim(last + 1);
  lock.unlock();
  changes_->prune(flushed);
  usage_->prune(usage, BatchId{last}, flushed);
  XLFS_TRY(trimmed);
  return flushed;
}

Result<void> CommitLog::flush_and_trim() {
  const std::lock_guard lock(trim_mutex_);
  // Only what was garbage before the flush is known to be garbage after a power cut too.
  const Sweep sweep(drives_, wiring_.pins, wiring_.staging);
  const DriveMask flushed = XLFS_TRY(flush_drives({}, false));
  sweep.remove(flushed & drives_.online());
  wiring_.space.measure();
  return {};
}

Result<void> CommitLog::count_usage(const std::function<bool()>& cancelled) {
  if (!XLFS_TRY(usage_->count(wiring_.reader, cancelled))) return {};
  const std::lock_guard lock(trim_mutex_);
  flushed_.reset();
  return {};
}

std::optional<int> CommitLog::readmit(int position, Roster::AdoptEmpty adopt_empty,
                                      KeyLocks& locks) {
  std::optional<int> place;
  {
    const std::lock_guard lock(trim_mutex_);
    if (!drives_.online().has(position)) place = wiring_.roster.examine(position, adopt_empty);
  }
  if (!place) return std::nullopt;
  const DriveMask drive = DriveMask::only(*place);
  const Roster::RecordedState recorded = wiring_.roster.recorded_state(*place);
  // A drive that cannot take a write must not hold up the others each time that it is tried.
  const auto probe = [](Drive& target, int) {
    const std::string path = temporary_path();
    const Result<void> written =
        using_ballast(target, [&] { return write_file(target, path, "probe", Flush::kYes); });
    const Result<void> removed = allow_absent(target.remove_file(path));
    return written ? removed : written;
  };
  if (drives_.write(drive, probe).empty()) return std::nullopt;

  const auto no_batches = locks.lock_everything();
  const std::lock_guard lock(trim_mutex_);
  const std::lock_guard order(order_mutex_);
  const std::lock_guard applying(apply_mutex_);
  // A stale drive is kept unreachable during the redo, so that readers do not take it for current
  // too early. redo() clears the flag again if the drive lacks more than the log holds.
  const bool was_current = drives_.current().has(*place);
  if (!was_current) {
    drives_.set_unreachable(*place, {ErrorCode::kStale, "it is catching up"});
    drives_.set_current(*place, !recorded.healing);
  }
  const auto redone = redo(drive);
  if (!redone || redone->empty()) {
    if (!redone) drives_.set_offline(*place, redone.error());
    drives_.set_current(*place, was_current && drives_.current().has(*place));
    if (!drives_.is_stuck(*place)) drives_.set_reachable(*place);
    return std::nullopt;
  }

  flushed_.reset();
  drives_.set_online(*place);
  if (stalled_) clear_pending_keys();
  wiring_.logger.info("drive ", drives_.drive(*place).name(), " is online",
                      drives_.current().has(*place) ? "" : ", and will be healed");
  return place;
}

DriveMask CommitLog::mark_healed(DriveMask healed, const DriveSet::Admissions& admissions) {
  const std::lock_guard lock(trim_mutex_);
  healed = healed & drives_.online_since(admissions);
  const auto flushed = flush_drives(healed, healed == drives_.all());
  return flushed ? healed & *flushed : DriveMask();
}

}  // namespace xlfs
