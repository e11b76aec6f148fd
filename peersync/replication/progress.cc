#include "peersync/replication/progress.h"

#include <algorithm>

#include "engine/base/codec.h"
#include "engine/base/text.h"

namespace xlfs {
namespace {

constexpr uint64_t kFormat = 1;
constexpr size_t kMaxItems = 16384;
// Leaves room for a large batch on top.
constexpr size_t kComfortableItems = 4096;
constexpr size_t kQuickItemsAtOnce = 256;
constexpr size_t kSlowItemsAtOnce = 32;
constexpr uint64_t kSlowBytesAtOnce = 64 * kMiB;
constexpr std::chrono::milliseconds kFirstRetry(250);
// Doubling this many times gives about a minute.
constexpr unsigned kMaxDoublings = 8;

void put_work(Encoder& out, const Work& work) {
  out.bytes(work.place.bucket).bytes(work.place.key).flag(work.all_removals);
  out.number(static_cast<uint64_t>(work.batch)).signed_number(unix_ns(work.since));
  out.number(work.count).number(work.size_bytes).number(work.removals.size());
  for (const auto& [id, stamp] : work.removals) out.bytes(id.bytes()).signed_number(unix_ns(stamp));
}

Work take_work(Decoder& in) {
  Work work{.place = {in.string(), in.string()}, .all_removals = in.flag()};
  work.batch = BatchId{in.number()};
  work.since = from_unix_ns(in.signed_number());
  work.count = in.number();
  work.size_bytes = in.number();
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    const auto id = Uuid::from_bytes(in.bytes());
    if (!id) in.fail();
    work.removals[VersionId{id.value_or(Uuid{})}] = from_unix_ns(in.signed_number());
  }
  return work;
}

}  // namespace

std::string Progress::encode() const {
  Encoder out;
  out.number(kFormat).number(static_cast<uint64_t>(cursor)).flag(is_xlfs).flag(overflowed);
  out.flag(walk.has_value());
  if (walk) out.bytes(walk->bucket).bytes(walk->key);
  out.number(items_.size());
  for (const auto& [place, item] : items_) {
    Work work = item.work;
    if (item.later) work.absorb(*item.later);
    put_work(out, work);
    out.flag(item.lane == Pace::kPatient).number(item.order).bytes(item.error);
    out.number(item.sources.size());
    for (const std::string& source : item.sources) out.bytes(source);
  }
  return out.take();
}

Result<Progress> Progress::decode(std::string_view bytes) {
  Decoder in(bytes);
  if (in.number() != kFormat) in.fail();
  Progress progress;
  progress.cursor = BatchId{in.number()};
  progress.is_xlfs = in.flag();
  progress.overflowed = in.flag();
  if (in.flag()) progress.walk = Place{in.string(), in.string()};
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    Item item{take_work(in), in.flag() ? Pace::kPatient : Pace::kQuick, in.number()};
    item.error = in.bytes();
    for (size_t n = in.count(); n > 0 && in.ok(); --n) item.sources.insert(in.string());
    progress.next_order_ = std::max(progress.next_order_, item.order + 1);
    const Place place = item.work.place;
    progress.items_[place] = std::move(item);
  }
  if (in.ok() && in.at_end()) return progress;
  return Error{ErrorCode::kCorrupt, "its format is unknown"};
}

bool Progress::covers(BatchId batch) const {
  return !walk && !overflowed && cursor >= batch &&
         std::none_of(items_.begin(), items_.end(),
                      [&](const auto& entry) { return entry.second.work.batch <= batch; });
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
  for (const auto& [place, item] : items_) {
    status.owed_count += item.work.count + (item.later ? item.later->count : 0);
    status.owed_bytes += item.work.size_bytes + (item.later ? item.later->size_bytes : 0);
    status.oldest_owed = std::min(status.oldest_owed.value_or(item.work.since), item.work.since);
    if (item.error.empty()) continue;
    ++status.failed_count;
    if (status.last_error.empty()) status.last_error = printable(item.error);
  }
}

bool Progress::is_needed(const Place& place) const {
  const auto asker = items_.find(place);
  for (auto next = items_.upper_bound({place.bucket, ""});
       next != items_.end() && next->first.bucket == place.bucket; ++next) {
    // Work that is lent out together with the asker is weighed by the reconciler itself.
    const bool same_loan = asker != items_.end() && asker->second.lent && next->second.lent &&
                           asker->second.lane == next->second.lane;
    if (!same_loan && (place.key.empty() || next->second.sources.contains(place.key))) return true;
  }
  return false;
}

bool Progress::join(const Work& work) {
  const auto found = items_.find(work.place);
  if (found == items_.end()) return false;
  Item& item = found->second;
  if (!item.lent) {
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
    if (item.lane == lane && !item.lent && item.due <= now) due.push_back(&item);
  }
  std::sort(due.begin(), due.end(),
            [](const Item* a, const Item* b) { return a->order < b->order; });
  std::vector<Work> taken;
  uint64_t size_bytes = 0;
  for (Item* item : due) {
    size_bytes += item->work.size_bytes;
    const bool full = lane == Pace::kQuick
                          ? taken.size() == kQuickItemsAtOnce
                          : taken.size() == kSlowItemsAtOnce || size_bytes > kSlowBytesAtOnce;
    if (full && !taken.empty()) break;
    item->lent = true;
    taken.push_back(item->work);
  }
  return taken;
}

void Progress::give_back(const Place& place, const Verdict* verdict, Instant now) {
  Item& item = items_.at(place);
  item.lent = false;
  const bool done = verdict != nullptr && verdict->kind == Verdict::Kind::kDone;
  if (done && !item.later) {
    items_.erase(place);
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
    if (item.lane == lane && !item.lent) first = std::min(first.value_or(item.due), item.due);
  }
  return first;
}

void Progress::retry_all_now() {
  for (auto& [place, item] : items_) {
    item.due = {};
    item.failures = 0;
  }
}

}  // namespace xlfs
