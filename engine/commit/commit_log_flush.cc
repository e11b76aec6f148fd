// The part of CommitLog that flushes the drives, and then trims the log.

#include "engine/commit/commit_log.h"
#include "engine/commit/sweep.h"

namespace xlfs {
namespace {

// What a flush will record of one set.
struct SetState {
  DriveMask healed;
  DriveMask current;
  Roster::HealPlaces places;
  bool is_verified = false;
};

bool has_heal_advanced(Roster& set, const SetState& state) {
  for (const int position : set.drives().online() - state.current) {
    if (set.recorded_state(position).heal != state.places[position]) return true;
  }
  return !state.healed.empty();
}

}  // namespace

// A drive that is being rebuilt has no use for the lists.
void CommitLog::save_missed_keys(const BySet<DriveMask>& flushed, uint64_t last) {
  BySet<MissedKeys::Paths> missed;
  for (const auto& [id, taken] : flushed) {
    const DriveSet& drives = pools_.drives(id);
    const Roster::HealPlaces places = pools_.roster(id).heal_places();
    const DriveMask behind = drives.all() - (taken & drives.current());
    const auto may_catch_up = [&, &online = taken](int position) {
      return !online.has(position) || places[position].whole_at;
    };
    if (behind.empty()) missed_.at(id).clear();
    if (!behind.where(may_catch_up).empty()) missed.try_emplace(id);
  }
  const Sequence first = log_->first();
  if (missed.empty() || first > last) return;
  const auto read = log_->read(first, [&](Sequence, std::string_view bytes) -> Result<void> {
    const CommitRecord record = XLFS_TRY(CommitRecord::decode(bytes));
    for (auto& [id, paths] : missed) MissedKeys::add_paths(record, id, paths);
    return {};
  });
  if (!read) return;
  for (auto& [id, paths] : missed) missed_.at(id).save({first - 1, last, std::move(paths)});
}

Result<BySet<DriveMask>> CommitLog::flush_drives(const BySet<DriveMask>& healed) {
  std::unique_lock lock(order_mutex_);
  std::unique_lock applying(apply_mutex_);
  XLFS_TRY(check_writable());
  const uint64_t last = applied_;
  const uint64_t mark = journal_mark_;
  const uint64_t bytes = unflushed_bytes_;
  const BySet<DriveMask> online = pools_.online();
  BySet<SetState> states;
  bool has_news = flushed_ != last || index_->has_news();
  for (Roster* set : pools_.sets()) {
    const DriveMask own = healed.contains(set->id()) ? healed.at(set->id()) : DriveMask();
    states[set->id()] = {own, set->drives().current() | own, set->heal_places()};
    has_news = has_news || has_heal_advanced(*set, states[set->id()]);
  }
  const UsageLedger::State usage = usage_->state();
  lender_.note_flush();
  if (!has_news) return online;
  AttributeIndex::Frozen index = index_->freeze(BatchId{last});
  applying.unlock();
  lock.unlock();

  const SetId home = pools_.log_set().id();
  changes_->save(BatchId{last}, online.at(home));
  usage_->save(usage, BatchId{last}, online.at(home) & pools_.drives(home).online());
  index_->save(index);
  BySet<DriveMask> flushed = online;
  for (auto& [id, drives] : flushed) drives = drives & pools_.drives(id).online();
  flushed = pools_.write(
      flushed, [](Drive& drive, SetId, int) { return drive.sync_all(); }, DriveSet::Pace::kSlow);
  // Without a quorum the log is still what keeps the batches safe, so the states must not advance.
  XLFS_TRY(pools_.check_write_quorum(flushed));
  for (auto& [id, state] : states) {
    const DriveMask all = pools_.drives(id).all();
    state.is_verified =
        (state.healed == all && flushed[id] == all) || wiring_.reader.of(id).electorate().verified;
    if (state.is_verified && (flushed[id] & state.current).empty())
      return Error(ErrorCode::kNoQuorum, "no up-to-date drive can be flushed; see xlfs status");
  }
  for (const auto& [id, state] : states) {
    for (const int position : online.at(id) - flushed[id])
      pools_.drives(id).set_current(position, false);
    flushed[id] = pools_.roster(id).write_states(flushed[id], state.current, state.places, last,
                                                 mark, state.is_verified);
  }
  XLFS_TRY(pools_.check_write_quorum(flushed));
  save_missed_keys(flushed, last);

  lock.lock();
  applying.lock();
  for (const auto& [id, state] : states) {
    DriveSet& drives = pools_.drives(id);
    for (const int position : state.healed& flushed[id] & drives.online())
      drives.set_current(position, true);
    if (drives.current() == drives.all()) wiring_.reader.of(id).set_verified(state.is_verified);
  }
  unflushed_bytes_ -= bytes;
  flushed_ = last;
  applying.unlock();
  Result<void> trimmed = log_->trim(last + 1);
  lock.unlock();
  changes_->prune(flushed[home]);
  usage_->prune(usage, BatchId{last}, flushed[home]);
  index_->prune(index);
  XLFS_TRY(trimmed);
  return flushed;
}

Result<void> CommitLog::flush_and_trim() {
  const std::lock_guard lock(trim_mutex_);
  // Only what was garbage before the flush is known to be garbage after a power cut too.
  BySet<Sweep> sweeps;
  for (Roster* set : pools_.sets()) {
    sweeps.try_emplace(set->id(), set->drives(), wiring_.pins,
                       wiring_.staging.of(set->id()).staging, pools_.is_any_draining());
  }
  for (const auto& [id, flushed] : XLFS_TRY(flush_drives({})))
    sweeps.at(id).remove(flushed & pools_.drives(id).online());
  wiring_.staging.measure();
  return {};
}

DriveMask CommitLog::mark_healed(SetId set, DriveMask healed,
                                 const DriveSet::Admissions& admissions) {
  const std::lock_guard lock(trim_mutex_);
  healed = healed & pools_.drives(set).online_since(admissions);
  const auto flushed = flush_drives({{set, healed}});
  return flushed ? healed & flushed->at(set) : DriveMask();
}

}  // namespace xlfs
