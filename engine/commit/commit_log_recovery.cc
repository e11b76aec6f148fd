// The part of CommitLog that redoes the log: at the start, and on a drive that returns.

#include "engine/commit/commit_log.h"
#include "engine/drive/ballast.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"

namespace xlfs {

Result<void> CommitLog::recover() {
  const DriveState& start = pools_.start_state();
  DriveSet& home = pools_.log_set().drives();
  log_ = XLFS_TRY(open_log("commit", start.applied));
  changes_ = std::make_unique<ChangeLog>(home, paths::log_directory(start.epoch, "changes"),
                                         BatchId{start.applied});
  applied_ = log_->last();
  journal_mark_ = start.journal_mark;
  usage_ = std::make_unique<UsageLedger>(home, wiring_.buckets, wiring_.clock,
                                         paths::log_directory(start.epoch, "usage"),
                                         BatchId{start.applied}, last_batch());
  index_ = std::make_unique<AttributeIndex>(home, paths::log_directory(start.epoch, "index"),
                                            BatchId{start.applied}, wiring_.clock, wiring_.logger);

  bool states_hold = true;
  for (Roster* set : pools_.sets()) {
    DriveSet& drives = set->drives();
    missed_.try_emplace(set->id(), drives, paths::log_directory(start.epoch, "missed"));
    wiring_.reader.of(set->id()).set_verified(set->start_state().verified);
    states_hold = states_hold && std::cmp_equal(set->start_state().parity, drives.parity());
    for (const int position : drives.reachable()) {
      const Roster::RecordedState recorded = set->recorded_state(position);
      const bool has_all = recorded.applied == applied_;
      states_hold = states_hold && has_all;
      drives.set_current(position, !recorded.healing && (has_all || drives.online().has(position)));
    }
  }
  const BySet<DriveMask> online = pools_.online();
  const BySet<DriveMask> redone = XLFS_TRY(redo(online, [&](const CommitRecord& record) {
    if (record.batch.id <= BatchId{start.applied}) return;
    changes_->add(record.batch);
    usage_->add(record);
    add_to_index(record);
    if (record.journal_mark != 0) journal_mark_ = record.journal_mark;
  }));
  for (Roster* set : pools_.sets()) {
    const DriveMask failed = online.at(set->id()) - redone.at(set->id());
    states_hold = XLFS_TRY(choose_current_drives(*set, failed)) && states_hold;
    // The drives are to vote on each key, so what was known of the keys counts no more.
    if (!wiring_.reader.of(set->id()).electorate().verified) index_->discard();
  }

  if (states_hold) {
    flushed_ = applied_;
  } else if (const auto flushed = flush_drives({}); !flushed) {
    wiring_.logger.warn("cannot flush the drives yet: " + flushed.error().message);
  }
  return {};
}

Result<bool> CommitLog::choose_current_drives(Roster& set, DriveMask failed) {
  DriveSet& drives = set.drives();
  for (const int position : failed) drives.set_current(position, false);
  if (!drives.current().empty()) return true;
  if (drives.online() == drives.all()) {
    // No better drive can turn up, so the drives vote, as they do after MinIO.
    wiring_.logger.warn("no drive is known to be up to date, so all will be rescanned");
    for (const int position : drives.all()) drives.set_current(position, true);
    wiring_.reader.of(set.id()).set_verified(false);
    return false;
  }
  if (!set.start_state().verified) return true;
  return Error(ErrorCode::kNoQuorum, "none of these drives is up to date; reconnect the others: ",
               drives.reason((drives.all() - drives.online()).first()));
}

Result<BySet<DriveMask>> CommitLog::redo(BySet<DriveMask> drives,
                                         const std::function<void(const CommitRecord&)>& note) {
  const Sequence oldest = log_->first();
  Sequence first = note ? pools_.start_state().applied + 1 : applied_ + 1;
  BySet<std::array<uint64_t, kMaxDrives>> applied;
  for (const auto& [id, which] : drives) {
    Roster& set = pools_.roster(id);
    for (const int position : which) {
      const uint64_t own = applied[id][position] = set.recorded_state(position).applied;
      first = std::min(first, own + 1);
      if (own + 1 < oldest) set.note_missed(position);
    }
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
    for (auto& [id, which] : drives) {
      Roster& set = pools_.roster(id);
      const DriveMask behind =
          which.where([&, &own = applied[id]](int position) { return own[position] < sequence; });
      const auto outcomes =
          set.drives().gather<bool>(behind, [record, index, on = id](Drive& drive, int position) {
            return apply_record(drive, on, position, *record, index.get());
          });
      for (const auto& [position, error] : outcomes.failures) {
        set.drives().set_offline(position, error);
        which.remove(position);
      }
      for (const int position : outcomes.succeeded) {
        if (!*outcomes.values[position]) set.note_missed(position);
      }
    }
    return {};
  }));
  return drives;
}

std::optional<int> CommitLog::readmit(Roster& set, int position, Roster::AdoptEmpty adopt_empty,
                                      KeyLocks& locks) {
  DriveSet& drives = set.drives();
  std::optional<int> place;
  {
    const std::lock_guard lock(trim_mutex_);
    if (!drives.online().has(position)) place = set.examine(position, adopt_empty);
  }
  if (!place) return std::nullopt;
  const DriveMask drive = DriveMask::only(*place);
  const Roster::RecordedState recorded = set.recorded_state(*place);
  // A drive that cannot take a write must not hold up the others each time that it is tried.
  const auto probe = [](Drive& target, int) {
    const std::string path = temporary_path();
    const Result<void> written =
        using_ballast(target, [&] { return write_file(target, path, "probe", Flush::kYes); });
    const Result<void> removed = allow_absent(target.remove_file(path));
    return written ? removed : written;
  };
  if (drives.write(drive, probe).empty()) return std::nullopt;

  const auto no_batches = locks.lock_everything();
  const std::lock_guard lock(trim_mutex_);
  const std::lock_guard order(order_mutex_);
  const std::lock_guard applying(apply_mutex_);
  // A stale drive is kept unreachable during the redo, so that readers do not take it for current
  // too early. redo() clears the flag again if the drive lacks more than the log holds.
  const bool was_current = drives.current().has(*place);
  if (!was_current) {
    drives.set_unreachable(*place, {ErrorCode::kStale, "it is catching up"});
    drives.set_current(*place, !recorded.healing);
  }
  const auto redone = redo({{set.id(), drive}});
  if (!redone || redone->at(set.id()).empty()) {
    if (!redone) drives.set_offline(*place, redone.error());
    drives.set_current(*place, was_current && drives.current().has(*place));
    if (!drives.is_stuck(*place)) drives.set_reachable(*place);
    return std::nullopt;
  }

  flushed_.reset();
  drives.set_online(*place);
  if (stalled_) clear_pending_keys();
  wiring_.logger.info("drive ", drives.drive(*place).name(), " is online",
                      drives.current().has(*place) ? "" : ", and will be healed");
  return place;
}

}  // namespace xlfs
