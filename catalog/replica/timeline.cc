#include "catalog/replica/timeline.h"

#include <algorithm>
#include <set>

namespace xlfs::catalog {

void Timeline::clear() {
  accepted_.reset();
  latest_.reset();
  waiting_.clear();
  proposal_.reset();
}

void Timeline::restore(Entry accepted) {
  latest_ = accepted_ = std::move(accepted);
}

void Timeline::add(const Entry& entry, Record::Purpose purpose, Timestamp arrived_at) {
  if (is_dropped()) return;
  if (!latest_ || entry.sequence >= latest_->named_at) latest_ = entry;
  if (entry.is_dropped) {
    waiting_.clear();
  } else if (!accepted_ || entry.sequence > accepted_->sequence) {
    waiting_.emplace(entry.sequence, Waiting{entry, purpose, arrived_at});
  }
}

void Timeline::propose(uint64_t limit, const Settings& settings, Timestamp now) {
  // A version that comes after a transaction includes its table's part of that transaction. So it
  // must wait for the transaction's record, which names the other tables.
  std::set<uint64_t> premature;
  uint64_t transactions = accepted_ ? accepted_->transactions : 0;
  for (const auto& [sequence, version] : waiting_) {
    if (version.purpose == Record::Purpose::kTransaction) ++transactions;
    if (version.purpose == Record::Purpose::kRestatement ||
        now - version.arrived_at >= settings.transaction_timeout) {
      transactions = version.entry.transactions;
    }
    if (transactions != version.entry.transactions) premature.insert(sequence);
  }
  lacks_transaction_ = !premature.empty();

  proposal_.reset();
  for (auto next = std::make_reverse_iterator(waiting_.lower_bound(limit)); next != waiting_.rend();
       ++next) {
    Waiting& version = next->second;
    const bool is_newest = next == waiting_.rbegin();
    if (!is_newest && (premature.contains(next->first) || check_.awaits(version.blocker))) continue;
    const Finding finding = check_.check(version.entry, settings.is_strict);
    version.blocker = finding.blocker;
    if (is_newest) finding_ = finding;
    if (finding.passes() && !premature.contains(next->first)) {
      proposal_ = next->first;
      return;
    }
  }
}

bool Timeline::proposal_reaches(uint64_t sequence) const {
  return is_dropped() || proposes_from(sequence) || (accepted_ && accepted_->sequence >= sequence);
}

std::optional<Entry> Timeline::accept_proposal() {
  const auto proposal = std::exchange(proposal_, std::nullopt);
  if (is_dropped()) {
    accepted_.reset();
    check_.forget_all();
    return latest_;
  }
  if (proposal) {
    accepted_ = waiting_.at(*proposal).entry;
    waiting_.erase(waiting_.begin(), waiting_.upper_bound(*proposal));
  }
  if (waiting_.empty()) {
    check_.forget_lacks();
    retried_files_ = 0;
  }
  if (!accepted_ || (!proposal && accepted_->named_at == latest_->named_at)) return std::nullopt;
  accepted_->name = latest_->name;
  accepted_->named_at = latest_->named_at;
  return accepted_;
}

uint64_t Timeline::first_unshown() const {
  if (is_behind()) return waiting_.begin()->first;
  return is_dropped() && accepted_ ? latest_->sequence : UINT64_MAX;
}

std::vector<uint64_t> Timeline::waiting_transactions() const {
  std::vector<uint64_t> sequences;
  for (const auto& [sequence, version] : waiting_) {
    if (version.purpose == Record::Purpose::kTransaction) sequences.push_back(sequence);
  }
  return sequences;
}

Lag Timeline::lag() const {
  Lag lag{waiting_.rbegin()->second.entry, accepted_ ? accepted_->version : 0, finding_};
  lag.retried_files = retried_files_;
  lag.discovered_at = waiting_.begin()->second.arrived_at;
  if (!finding_.fault.empty()) {
    lag.reason = finding_.fault;
  } else if (!finding_.missing.empty()) {
    lag.reason = concat("waiting for ", printable(finding_.missing.front()));
    if (finding_.missing_count > 1)
      lag.reason += concat(" and ", finding_.missing_count - 1, " more");
  } else {
    lag.reason = lacks_transaction_ ? "waiting for the record of a transaction"
                                    : "waiting for the other tables of a transaction";
  }
  return lag;
}

std::vector<std::string> Timeline::take_overdue(Timestamp now, std::chrono::nanoseconds patience) {
  if (waiting_.empty() || finding_.missing.empty()) return {};
  const Timestamp since = std::max(asked_at_, waiting_.begin()->second.arrived_at);
  if (now - since < patience) return {};
  asked_at_ = now;
  retried_files_ += finding_.missing.size();
  return finding_.missing;
}

bool Timeline::needs(const BucketFiles& files, std::string_view key) {
  if (!accepted_ || accepted_->kind == Kind::kNamespace) return false;
  const bool is_home = key.starts_with(accepted_->home);
  if (!is_home && named_.stays_home(*accepted_)) return false;
  named_.gather(files, *accepted_);
  return named_.contains(key) || (is_home && !named_.is_complete());
}

}  // namespace xlfs::catalog
