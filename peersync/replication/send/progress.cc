#include "peersync/replication/send/progress.h"

#include <algorithm>

namespace xlfs {
namespace {

constexpr size_t kMaxItems = 16384;
// Far enough below kMaxItems that a large batch still fits on top.
constexpr size_t kComfortableItems = 4096;
constexpr size_t kQuickItemsAtOnce = 256;
constexpr size_t kSlowItemsAtOnce = 32;
constexpr uint64_t kSlowBytesAtOnce = 64 * kMiB;
constexpr std::chrono::milliseconds kFirstRetry(250);
// Doubling this many times gives about a minute.
constexpr unsigned kMaxDoublings = 8;
// Three failures take about a second, by when a passing cause has usually gone.
constexpr unsigned kFailuresToPark = 3;

BatchId before(BatchId batch) {
  return BatchId{static_cast<uint64_t>(batch) - 1};
}

}  // namespace

Work Progress::Item::all_work() const {
  Work all = work;
  if (later) all.absorb(*later);
  return all;
}

BatchId Progress::Item::holds_back() const {
  return std::min(is_parked ? untried : work.batch, later ? later->batch : kNoBatch);
}

void Progress::begin_walk(bool finds_owed) {
  walk = Place{};
  walk_finds_owed = walk_finds_owed || finds_owed || overflowed;
  overflowed = false;
  if (is_resyncing()) resync->checked = {};
}

void Progress::end_walk() {
  walk.reset();
  walk_finds_owed = false;
  // The next walk must also resend what this one had no room for.
  if (!overflowed) {
    orphans_until.reset();
    resends_before = {};
  }
  finish_resync_if_done();
}

void Progress::finish_resync_if_done() {
  if (is_resyncing() && !overflowed && !is_resending()) {
    resync->state = ResyncStatus::State::kCompleted;
  }
}

void Progress::cancel_resync() {
  resync->state = ResyncStatus::State::kCanceled;
  if (orphans_until || resends_before != TermId{}) return;
  if (!walk_finds_owed) walk.reset();
  for (auto& [place, item] : items_) item.work.resent.clear();
  std::erase_if(items_, [](const auto& entry) {
    return entry.second.loan == 0 && entry.second.work.batch == kNoBatch;
  });
}

bool Progress::has_unnamed() const {
  return walk_finds_owed || overflowed || std::ranges::any_of(items_, [](const auto& entry) {
           const Item& item = entry.second;
           return item.work.batch == BatchId{} || (item.later && item.later->batch == BatchId{});
         });
}

BatchId Progress::delivered() const {
  BatchId reached = cursor;
  for (const auto& [place, item] : items_) {
    // Batch 0 wraps around, and so holds nothing back.
    reached = std::min(reached, before(item.work.batch));
    if (item.later) reached = std::min(reached, before(item.later->batch));
  }
  return reached;
}

bool Progress::is_resending() const {
  return walk || std::ranges::any_of(items_, [](const auto& entry) {
           const Item& item = entry.second;
           return !item.work.resent.empty() || (item.later && !item.later->resent.empty());
         });
}

bool Progress::has_unnamed_but_parked() const {
  return walk_finds_owed || overflowed || std::ranges::any_of(items_, [](const auto& entry) {
           return entry.second.holds_back() == BatchId{};
         });
}

bool Progress::covers_but_parked(BatchId batch) const {
  size_t lacking = given_up.size();
  for (const auto& [place, item] : items_) {
    if (item.holds_back() <= batch) return false;
    lacking += item.is_parked && item.lacking ? 1 : 0;
  }
  return !walk_finds_owed && !overflowed && cursor >= batch && lacking <= kMaxCutExceptions;
}

Gaps Progress::exceptions_at(Timestamp time) const {
  Gaps gaps;
  std::copy_if(given_up.begin(), given_up.end(), std::back_inserter(gaps),
               [time](const Gap& gap) { return gap.holds_at(time); });
  for (const auto& [place, item] : items_) {
    if (item.is_parked && item.lacking && item.lacking->holds_at(time))
      gaps.push_back(*item.lacking);
  }
  return gaps;
}

std::optional<Timestamp> Progress::oldest_at_risk() const {
  std::optional<Timestamp> oldest;
  for (const auto& [place, item] : items_) {
    const bool is_harmless =
        item.is_parked && (!item.lacking || item.lacking->until != Timestamp::max());
    if (!is_harmless && item.work.batch != kNoBatch)
      oldest = std::min(oldest.value_or(item.work.since), item.work.since);
  }
  return oldest;
}

std::vector<ParkedChange> Progress::parked() const {
  std::vector<ParkedChange> all;
  for (const auto& [place, item] : items_) {
    if (item.is_parked)
      all.push_back({"", place.bucket, place.key, printable(item.error), item.work.since});
  }
  return all;
}

bool Progress::drop(const Place& place) {
  const auto found = items_.find(place);
  if (found == items_.end()) return true;
  if (found->second.loan != 0) return false;
  items_.erase(found);
  finish_resync_if_done();
  return true;
}

Progress::SendState Progress::state_of(const Place& scope, BatchId batch) const {
  SendState state = SendState::kDelivered;
  for (auto next = items_.lower_bound(scope); next != items_.end(); ++next) {
    const auto& [place, item] = *next;
    if ((!scope.bucket.empty() && place.bucket != scope.bucket) ||
        (!scope.key.empty() && place.key != scope.key)) {
      break;
    }
    if (item.work.batch > batch && !(item.later && item.later->batch <= batch)) continue;
    // Parked work holds up only its own batch, unless the peer lacks the key's present state.
    const bool lacks_present = item.lacking && item.lacking->until == Timestamp::max();
    if (item.is_parked && !lacks_present && item.work.batch != batch) {
      if (item.holds_back() <= batch) state = SendState::kWaiting;
      continue;
    }
    if (!item.error.empty()) return SendState::kFailing;
    state = SendState::kWaiting;
  }
  return state;
}

std::vector<std::pair<Work, std::string>> Progress::set_aside_work() const {
  std::vector<std::pair<Work, std::string>> all;
  for (const auto& [place, item] : items_) all.emplace_back(item.all_work(), item.error);
  return all;
}

bool Progress::has_room() const {
  return items_.size() < kComfortableItems;
}

bool Progress::will_have_room() const {
  return !has_room() &&
         std::ranges::any_of(items_, [](const auto& entry) { return entry.second.error.empty(); });
}

void Progress::describe(PeerStatus& status) const {
  status.is_xlfs = is_xlfs;
  status.walking = walk || overflowed;
  status.resync = resync;
  status.is_first_copy = is_first_copy;
  status.is_passive = is_xlfs && standing && standing->is_passive;
  status.keeps_history = is_xlfs && standing && standing->keeps_history;
  for (const auto& [place, item] : items_) {
    status.add_owed(place.bucket, {item.work.count, item.work.size_bytes});
    if (item.later) status.add_owed(place.bucket, {item.later->count, item.later->size_bytes});
    status.oldest_owed = std::min(status.oldest_owed.value_or(item.work.since), item.work.since);
    if (item.error.empty()) continue;
    if (status.resync && !item.work.resent.empty()) {
      status.resync->failed += {1, item.work.size_bytes};
    }
    ++status.failed_count;
    status.parked_count += item.is_parked ? 1 : 0;
    ++status.buckets[place.bucket].failed_count;
    status.oldest_failed =
        std::min(status.oldest_failed.value_or(item.work.since), item.work.since);
    if (status.last_error.empty()) status.last_error = printable(item.error);
  }
}

bool Progress::is_needed(const Place& place) const {
  const auto asker = items_.find(place);
  for (auto next = items_.upper_bound({place.bucket, ""});
       next != items_.end() && next->first.bucket == place.bucket; ++next) {
    // The reconciler itself checks the work that was lent out together with `place`.
    const bool same_loan =
        asker != items_.end() && asker->second.loan != 0 && asker->second.loan == next->second.loan;
    if (!same_loan && (place.key.empty() || next->second.sources.contains(place.key))) return true;
  }
  return false;
}

bool Progress::join(const Work& work) {
  const auto found = items_.find(work.place);
  if (found == items_.end()) return false;
  Item& item = found->second;
  if (item.loan == 0) {
    item.work.absorb(work);
    item.untried = std::min(item.untried, work.batch);
    item.due = {};
  } else if (item.later) {
    item.later->absorb(work);
  } else {
    item.later = work;
  }
  return true;
}

void Progress::apply(Item& item, const Verdict& verdict, Instant now) {
  item.order = next_order_++;
  item.sources = verdict.sources;
  item.lacking = verdict.lacking;
  item.due = {};
  if (verdict.kind == Verdict::Kind::kFailed) {
    item.error = verdict.error;
    item.due = now + kFirstRetry * (1U << std::min(item.failures++, kMaxDoublings));
    item.is_parked = item.is_parked || item.failures >= kFailuresToPark;
    return;
  }
  item.is_parked = false;
  item.error.clear();
  item.failures = 0;
  item.lane = verdict.kind == Verdict::Kind::kTooSlow ? Pace::kPatient : Pace::kQuick;
}

void Progress::set_aside(const Work& work, const Verdict& verdict, Instant now) {
  given_up.insert(given_up.end(), verdict.given_up.begin(), verdict.given_up.end());
  if (verdict.kind == Verdict::Kind::kDone || join(work)) return;
  // A bucket's work is always kept: no walk finds its removal, or the removals that went with it.
  if (items_.size() >= kMaxItems && !work.place.key.empty()) {
    overflowed = true;
    return;
  }
  apply(items_[work.place] = {work}, verdict, now);
}

std::vector<Work> Progress::take(Pace lane, Instant now) {
  std::vector<Item*> due;
  for (auto& [place, item] : items_) {
    if (item.lane == lane && item.loan == 0 && item.due <= now) due.push_back(&item);
  }
  std::ranges::sort(due, {}, &Item::order);
  ++last_loan_;
  std::vector<Work> taken;
  uint64_t size_bytes = 0;
  for (Item* item : due) {
    size_bytes += item->work.size_bytes;
    const bool full = lane == Pace::kQuick
                          ? taken.size() == kQuickItemsAtOnce
                          : taken.size() == kSlowItemsAtOnce || size_bytes > kSlowBytesAtOnce;
    if (full && !taken.empty()) break;
    item->loan = last_loan_;
    taken.push_back(item->work);
  }
  return taken;
}

void Progress::give_back(const Place& place, const Verdict* verdict, Instant now) {
  Item& item = items_.at(place);
  item.loan = 0;
  const bool done = verdict != nullptr && verdict->kind == Verdict::Kind::kDone;
  if (verdict != nullptr) {
    given_up.insert(given_up.end(), verdict->given_up.begin(), verdict->given_up.end());
    item.untried = kNoBatch;
  }
  if (item.later) item.untried = std::min(item.untried, item.later->batch);
  const bool is_due = item.later.has_value();
  if (done && !item.later) {
    items_.erase(place);
    finish_resync_if_done();
    return;
  }
  if (done) {
    item.work = *item.later;
  } else if (item.later) {
    item.work.absorb(*item.later);
  }
  item.later.reset();
  if (verdict != nullptr) apply(item, *verdict, now);
  if (is_due && item.is_parked) item.due = {};
}

std::optional<Progress::Instant> Progress::next_due(Pace lane) const {
  std::optional<Instant> first;
  for (const auto& [place, item] : items_) {
    if (item.lane == lane && item.loan == 0) first = std::min(first.value_or(item.due), item.due);
  }
  return first;
}

void Progress::retry_now(const Place& place) {
  if (const auto found = items_.find(place); found != items_.end()) found->second.due = {};
}

void Progress::retry_all_now() {
  for (auto& [place, item] : items_) {
    item.due = {};
    item.failures = 0;
  }
}

}  // namespace xlfs
