#include "peersync/replication/progress.h"

#include <algorithm>

#include "engine/base/text.h"

namespace xlfs {
namespace {

constexpr size_t kMaxItems = 16384;
// Leaves room for a large batch on top.
constexpr size_t kComfortableItems = 4096;
constexpr size_t kQuickItemsAtOnce = 256;
constexpr size_t kSlowItemsAtOnce = 32;
constexpr uint64_t kSlowBytesAtOnce = 64 * kMiB;
constexpr std::chrono::milliseconds kFirstRetry(250);
// Doubling this many times gives about a minute.
constexpr unsigned kMaxDoublings = 8;

BatchId before(BatchId batch) {
  return BatchId{static_cast<uint64_t>(batch) - 1};
}

}  // namespace

Work Progress::Item::all_work() const {
  Work all = work;
  if (later) all.absorb(*later);
  return all;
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
  if (!overflowed) orphans_until.reset();
  finish_resync_if_done();
}

void Progress::finish_resync_if_done() {
  if (is_resyncing() && !overflowed && !is_resending()) {
    resync->state = ResyncStatus::State::kCompleted;
  }
}

void Progress::cancel_resync() {
  resync->state = ResyncStatus::State::kCanceled;
  if (orphans_until) return;
  if (!walk_finds_owed) walk.reset();
  for (auto& [place, item] : items_) item.work.resent.clear();
  std::erase_if(items_, [](const auto& entry) {
    return entry.second.loan == 0 && entry.second.work.batch == kNoBatch;
  });
}

bool Progress::has_unnamed() const {
  return walk_finds_owed || overflowed ||
         std::any_of(items_.begin(), items_.end(), [](const auto& entry) {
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
  return walk || std::any_of(items_.begin(), items_.end(), [](const auto& entry) {
           const Item& item = entry.second;
           return !item.work.resent.empty() || (item.later && !item.later->resent.empty());
         });
}

Progress::Standing Progress::standing_of(const Place& scope, BatchId batch) const {
  Standing standing = Standing::kDelivered;
  for (auto next = items_.lower_bound(scope); next != items_.end(); ++next) {
    const auto& [place, item] = *next;
    if ((!scope.bucket.empty() && place.bucket != scope.bucket) ||
        (!scope.key.empty() && place.key != scope.key)) {
      break;
    }
    if (item.work.batch > batch && !(item.later && item.later->batch <= batch)) continue;
    if (!item.error.empty()) return Standing::kFailing;
    standing = Standing::kWaiting;
  }
  return standing;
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
  return !has_room() && std::any_of(items_.begin(), items_.end(),
                                    [](const auto& entry) { return entry.second.error.empty(); });
}

void Progress::describe(PeerStatus& status) const {
  status.is_xlfs = is_xlfs;
  status.walking = walk || overflowed;
  status.resync = resync;
  for (const auto& [place, item] : items_) {
    status.add_owed(place.bucket, {item.work.count, item.work.size_bytes});
    if (item.later) status.add_owed(place.bucket, {item.later->count, item.later->size_bytes});
    status.oldest_owed = std::min(status.oldest_owed.value_or(item.work.since), item.work.since);
    if (item.error.empty()) continue;
    if (status.resync && !item.work.resent.empty()) {
      ++status.resync->failed.count;
      status.resync->failed.size_bytes += item.work.size_bytes;
    }
    ++status.failed_count;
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
    // Work that is lent out together with the asker is weighed by the reconciler itself.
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
  item.due = {};
  if (verdict.kind == Verdict::Kind::kFailed) {
    item.error = verdict.error;
    item.due = now + kFirstRetry * (1U << std::min(item.failures++, kMaxDoublings));
    return;
  }
  item.error.clear();
  item.failures = 0;
  item.lane = verdict.kind == Verdict::Kind::kTooSlow ? Pace::kPatient : Pace::kQuick;
}

void Progress::set_aside(const Work& work, const Verdict& verdict, Instant now) {
  if (verdict.kind == Verdict::Kind::kDone || join(work)) return;
  // A walk finds neither the removal of a bucket nor the removals that went with one.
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
  std::sort(due.begin(), due.end(),
            [](const Item* a, const Item* b) { return a->order < b->order; });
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
