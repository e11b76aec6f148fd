#include "catalog/replica/follower.h"

#include <algorithm>

#include "engine/base/thread_pool.h"
#include "engine/base/time_format.h"
#include "engine/meta/replication_marks.h"

namespace xlfs::catalog {
namespace {

// Far longer than a peer's removal takes from being allowed to being committed.
constexpr auto kReleaseLasts = 30min;
constexpr size_t kMaxRecordsAskedFor = 1000;

// Tables are grouped by the first byte of their ids, and each worker takes the next group.
void in_parallel(const std::set<Uuid>& ids, size_t workers,
                 const std::function<void(const Uuid&)>& work) {
  std::vector<std::vector<Uuid>> groups;
  for (const Uuid& id : ids) {
    if (groups.empty() || groups.back().front().data[0] != id.data[0]) groups.emplace_back();
    groups.back().push_back(id);
  }
  ThreadPool(std::max<size_t>(workers, 1) - 1).run_all(groups.size(), [&](size_t group) {
    for (const Uuid& id : groups[group]) work(id);
    return true;
  });
}

Error stopped() {
  return Error(ErrorCode::kUnavailable, "the site is stopping");
}

}  // namespace

Follower::Follower(const BucketFiles& files, const RecordStore& record_store, Pointers& pointers,
                   const Clock& clock, const std::atomic<bool>& stopping, ReplicaProgress progress)
    : record_store_(record_store),
      pointers_(pointers),
      clock_(clock),
      context_{files, stopping},
      epoch_(progress.epoch),
      next_sequence_(progress.next_sequence),
      is_strict_(progress.is_strict) {
  pointers_.replace(progress.entries);
  for (const Entry& entry : progress.entries) timeline(entry.id).restore(entry);
}

Timeline& Follower::timeline(const Uuid& id) {
  return timelines_.try_emplace(id, context_).first->second;
}

void Follower::note(const std::string& key, bool was_removed) {
  if (const auto position = record_store_.position_of(key)) {
    if (position->epoch == epoch_) unread_.insert(position->sequence);
    if (position->sequence == 0) must_list_ = true;
    return;
  }
  if (was_removed) context_.released.erase(hash_of(key));
  for (const Uuid& id : behind_) {
    if (timeline(id).files().forget(key)) touched_.insert(id);
  }
  for (const Entry& owner : pointers_.owners_of(key)) timeline(owner.id).files().forget(key);
}

void Follower::begin_cycle() {
  must_list_ = true;
  std::erase_if(context_.released, [now = clock_.now()](const auto& file) {
    return now - file.second > kReleaseLasts;
  });
  for (auto& [id, timeline] : timelines_) timeline.forget_needs();
  // A dropped entry is remembered only while an earlier record, or a transaction, may name it.
  if (read_ahead_.empty() && transactions_.empty() && touched_.empty()) {
    std::erase_if(timelines_, [](const auto& entry) { return entry.second.is_dropped(); });
  }
}

void Follower::recheck(const Uuid& id) {
  timeline(id).files().forget_lacks();
  touched_.insert(id);
}

void Follower::look_at_everything() {
  begin_cycle();
  for (const Uuid& id : behind_) recheck(id);
}

void Follower::forget_versions() {
  for (auto& [id, timeline] : timelines_) timeline.clear();
  transactions_.clear();
  behind_.clear();
  read_ahead_.clear();
  unread_.clear();
  next_sequence_ = 0;
  is_strict_ = must_list_ = must_replace_ = true;
}

void Follower::start_over() {
  timelines_.clear();
  epoch_ = {};
  forget_versions();
}

Result<void> Follower::read_records() {
  if (must_list_) {
    // An epoch whose opening record was lost is still followed until a newer epoch comes.
    const Epoch newest = XLFS_TRY(record_store_.newest_epoch());
    if (newest != epoch_ && newest.number >= epoch_.number) {
      XLFS_TRY(record_store_.read({newest, 0}));
      epoch_ = newest;
      forget_versions();
    }
    const std::vector<uint64_t> listed = XLFS_TRY(record_store_.sequences(epoch_, next_sequence_));
    unread_.insert(listed.begin(), listed.end());
    record_fault_.clear();
    must_list_ = false;
  }
  while (!unread_.empty()) {
    if (context_.stopping) return stopped();
    take_record(unread_.extract(unread_.begin()).value());
  }
  return {};
}

void Follower::take_record(uint64_t sequence) {
  if (sequence < next_sequence_ || read_ahead_.contains(sequence)) return;
  const auto record = record_store_.read({epoch_, sequence});
  const auto stored = context_.files.stat(record_store_.key_of({epoch_, sequence}));
  if (!record || !stored) {
    if (!stored.is(ErrorCode::kNotFound)) {
      record_fault_ = (record ? stored.error() : record.error()).message;
    }
    return;
  }
  // The stored time of arrival is used, so that a restart does not reset a transaction's timeout.
  const Timestamp arrived_at =
      parse_rfc3339(value_of(stored->system, marks::kReplicaTimestamp)).value_or(stored->stamp);
  for (const Entry& entry : record->entries) {
    timeline(entry.id).add(entry, record->purpose, arrived_at);
    touched_.insert(entry.id);
    if (record->purpose != Record::Purpose::kTransaction) continue;
    transactions_[sequence].members.push_back(entry.id);
    transactions_[sequence].arrived_at = arrived_at;
  }
  read_ahead_.insert(sequence);
  while (read_ahead_.erase(next_sequence_) > 0) ++next_sequence_;
}

// Gives the transactions that bind the tables in `touched_`, and adds their other tables to it.
std::set<uint64_t> Follower::gather_transactions(const Settings& settings, Timestamp now) {
  std::set<uint64_t> binding;
  std::vector<Uuid> unvisited(touched_.begin(), touched_.end());
  while (!unvisited.empty()) {
    const Uuid id = unvisited.back();
    unvisited.pop_back();
    for (const uint64_t sequence : timeline(id).waiting_transactions()) {
      const Transaction& transaction = transactions_[sequence];
      if (now - transaction.arrived_at >= settings.transaction_timeout ||
          !binding.insert(sequence).second) {
        continue;
      }
      for (const Uuid& member : transaction.members) {
        if (touched_.insert(member).second) unvisited.push_back(member);
      }
    }
  }
  return binding;
}

// Holding a table back from one transaction may take it out of others, so this goes on until
// nothing moves.
void Follower::hold_back(const std::set<uint64_t>& transactions, const Settings& settings,
                         Timestamp now) {
  for (bool moved = true; moved;) {
    moved = false;
    for (auto sequence = transactions.rbegin(); sequence != transactions.rend(); ++sequence) {
      const std::vector<Uuid>& members = transactions_[*sequence].members;
      const auto reaches = [&](const Uuid& id) { return timeline(id).proposal_reaches(*sequence); };
      if (std::ranges::all_of(members, reaches)) continue;
      for (const Uuid& id : members) {
        if (!timeline(id).proposes_from(*sequence)) continue;
        timeline(id).propose(*sequence, settings, now);
        moved = true;
      }
    }
  }
}

void Follower::move_pointers(bool is_strict) {
  std::vector<Entry> changes;
  for (const Uuid& id : std::exchange(touched_, {})) {
    Timeline& versions = timeline(id);
    if (auto change = versions.accept_proposal()) changes.push_back(std::move(*change));
    if (versions.is_behind()) {
      behind_.insert(id);
    } else {
      behind_.erase(id);
    }
  }
  std::erase_if(transactions_, [this](const auto& transaction) {
    const std::vector<Uuid>& members = transaction.second.members;
    return std::ranges::all_of(
        members, [&](const Uuid& id) { return timeline(id).proposal_reaches(transaction.first); });
  });
  if (changes.empty() && !must_replace_) return;
  if (std::exchange(must_replace_, false)) {
    pointers_.replace(changes);
  } else {
    pointers_.apply(changes);
  }
  has_moved_ = true;
  is_strict_ = is_strict_ && is_strict;
}

Result<void> Follower::audit(size_t workers) {
  std::set<Uuid> shown;
  for (const auto& [id, timeline] : timelines_) {
    if (timeline.accepted()) shown.insert(id);
  }
  std::atomic<bool> all_pass = true;
  in_parallel(shown, workers, [&](const Uuid& id) {
    Timeline& versions = timelines_.at(id);
    if (!versions.files().check(*versions.accepted(), true).passes()) all_pass = false;
  });
  if (context_.stopping) return stopped();
  touched_.insert(behind_.begin(), behind_.end());
  if (!all_pass) forget_versions();
  is_strict_ = has_moved_ = true;
  return {};
}

Result<void> Follower::advance(const Settings& settings) {
  if (settings.is_strict && !is_strict_) XLFS_TRY(audit(settings.workers));
  XLFS_TRY(read_records());
  if (touched_.empty() && !must_replace_) return {};
  const Timestamp now = clock_.now();
  const std::set<uint64_t> transactions = gather_transactions(settings, now);
  in_parallel(touched_, settings.workers,
              [&](const Uuid& id) { timelines_.at(id).propose(UINT64_MAX, settings, now); });
  hold_back(transactions, settings, now);
  if (context_.stopping) return stopped();
  move_pointers(settings.is_strict);
  return {};
}

Result<void> Follower::count_waiting() {
  XLFS_TRY(read_records());
  for (const Uuid& id : touched_) {
    if (timeline(id).is_behind()) behind_.insert(id);
  }
  return {};
}

Result<void> Follower::release(const std::string& key) {
  if (must_replace_) return Error(ErrorCode::kBusy, "the replica catalog is being rebuilt");
  std::vector<Uuid> suspects;
  for (const Entry& owner : pointers_.owners_of(key)) suspects.push_back(owner.id);
  if (suspects.empty()) {
    for (const auto& [id, timeline] : timelines_) suspects.push_back(id);
  }
  for (const Uuid& id : suspects) {
    if (!timeline(id).needs(context_.files, key)) continue;
    return Error(ErrorCode::kBusy, "the replica catalog still shows a version of ",
                 timeline(id).accepted()->name.str(), " that needs it");
  }
  context_.released[hash_of(key)] = clock_.now();
  for (auto& [id, timeline] : timelines_) timeline.files().forget(key);
  return {};
}

std::vector<Lag> Follower::lags() const {
  std::vector<Lag> lags;
  for (const Uuid& id : behind_) {
    if (const Timeline& versions = timelines_.at(id); versions.is_behind()) {
      lags.push_back(versions.lag());
      if (touched_.contains(id)) lags.back().reason = "waiting for the next scan";
    }
  }
  return lags;
}

uint64_t Follower::missing_records() const {
  return read_ahead_.empty() ? 0 : *read_ahead_.rbegin() + 1 - next_sequence_ - read_ahead_.size();
}

std::vector<std::string> Follower::take_overdue(std::chrono::nanoseconds patience) {
  const Timestamp now = clock_.now();
  std::vector<std::string> keys;
  if (read_ahead_.empty()) {
    gap_since_.reset();
  } else if (!gap_since_) {
    gap_since_ = now;
  } else if (now - *gap_since_ >= patience) {
    gap_since_ = now;
    for (uint64_t sequence = next_sequence_;
         sequence < *read_ahead_.rbegin() && keys.size() < kMaxRecordsAskedFor; ++sequence) {
      if (!read_ahead_.contains(sequence)) keys.push_back(record_store_.key_of({epoch_, sequence}));
    }
  }
  for (const Uuid& id : behind_) {
    std::ranges::move(timeline(id).take_overdue(now, patience), std::back_inserter(keys));
  }
  return keys;
}

ReplicaProgress Follower::progress() const {
  ReplicaProgress progress{
      .epoch = epoch_, .next_sequence = next_sequence_, .is_strict = is_strict_};
  for (const auto& [id, timeline] : timelines_) {
    if (timeline.accepted()) progress.entries.push_back(*timeline.accepted());
    progress.next_sequence = std::min(progress.next_sequence, timeline.first_unshown());
  }
  return progress;
}

}  // namespace xlfs::catalog
