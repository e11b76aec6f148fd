#include "engine/past/timeline.h"

#include <algorithm>

#include "engine/base/codec.h"
#include "engine/base/digest.h"

namespace xlfs {
namespace {

constexpr uint64_t kTimelineFormat = 1;
// Followed by "SITE/DAY/START", in the system bucket. The object is empty, but for kPageKey.
constexpr std::string_view kTimelinePrefix = "xlfs/timeline/";
constexpr std::string_view kPageKey = "x-minio-internal-xlfs-timeline";
constexpr size_t kBlursPerPage = 256;
constexpr std::chrono::nanoseconds kInstant(1);

std::string day_name(Timestamp time) {
  return zero_padded(std::chrono::floor<std::chrono::days>(time).time_since_epoch().count(), 6);
}

std::string page_name(Timestamp start) {
  return zero_padded(unix_ns(start), 19);
}

std::string prefix_of(const Uuid& site) {
  return concat(kTimelinePrefix, site.str(), '/');
}

Result<std::vector<std::string>> sorted_names(StoreHistory& store, std::string_view prefix) {
  std::vector<std::string> names = XLFS_TRY(store.child_names(keys::kSystemBucket, prefix));
  std::ranges::sort(names);
  return names;
}

Result<TimelinePage> read_page(StoreHistory& store, std::string_view key) {
  const ObjectVersion record = XLFS_TRY(store.stat(keys::kSystemBucket, key));
  return TimelinePage::decode(value_of(record.system, kPageKey));
}

// The key of the last page that starts at or before `time`, or "".
Result<std::string> key_of_page_at(StoreHistory& store, const std::string& prefix, Timestamp time) {
  const std::vector<std::string> days = XLFS_TRY(sorted_names(store, prefix));
  for (auto day = std::upper_bound(days.begin(), days.end(), day_name(time));
       day != days.begin();) {
    const std::string directory = concat(prefix, *--day, '/');
    const std::vector<std::string> pages = XLFS_TRY(sorted_names(store, directory));
    const auto later = std::upper_bound(pages.begin(), pages.end(), page_name(time));
    if (later != pages.begin()) return directory + later[-1];
  }
  return "";
}

}  // namespace

Result<TimelinePage> TimelinePage::decode(std::string_view bytes) {
  Decoder in(bytes);
  if (in.number() != kTimelineFormat) in.fail();
  uint64_t reached_ns = 0;
  const auto next_time = [&] {
    if (__builtin_add_overflow(reached_ns, in.number(), &reached_ns) || reached_ns > INT64_MAX)
      in.fail();
    return from_unix_ns(static_cast<int64_t>(reached_ns));
  };
  TimelinePage page(next_time());
  page.revision_ = in.number();
  for (size_t left = in.count(); left > 0 && in.ok(); --left)
    page.blurs_.push_back({next_time(), next_time()});
  if (in.ok() && in.at_end()) return page;
  return Error(ErrorCode::kCorrupt, "a page of the timeline is damaged, or of a newer format");
}

std::string TimelinePage::encode() const {
  Encoder out;
  out.number(kTimelineFormat).number(unix_ns(start_)).number(revision_).number(blurs_.size());
  Timestamp reached = start_;
  for (const Blur& blur : blurs_) {
    out.number((blur.from - reached).count()).number((blur.until - blur.from).count());
    reached = blur.until;
  }
  return out.take();
}

bool TimelinePage::is_full() const {
  return blurs_.size() >= kBlursPerPage;
}

void TimelinePage::add(Blur blur) {
  blur.from = std::max(blur.from, start_ + kInstant);
  if (blur.from >= blur.until) return;
  const auto first = std::partition_point(
      blurs_.begin(), blurs_.end(), [&](const Blur& known) { return known.until < blur.from; });
  const auto last = std::partition_point(
      first, blurs_.end(), [&](const Blur& known) { return known.from <= blur.until; });
  if (first != last)
    blur = {std::min(blur.from, first->from), std::max(blur.until, last[-1].until)};
  blurs_.insert(blurs_.erase(first, last), blur);
  ++revision_;
}

Timestamp TimelinePage::sharp_time_at(Timestamp time) const {
  const auto blur = std::partition_point(blurs_.begin(), blurs_.end(),
                                         [&](const Blur& known) { return known.until <= time; });
  return blur != blurs_.end() && blur->from <= time ? blur->from - kInstant : time;
}

Timestamp TimelinePage::sharp_time_from(Timestamp time) const {
  const auto blur = std::partition_point(blurs_.begin(), blurs_.end(),
                                         [&](const Blur& known) { return known.until <= time; });
  return blur != blurs_.end() && blur->from <= time ? blur->until : time;
}

PutVersion TimelinePage::record(const Uuid& site, Timestamp now) const {
  PutVersion put{std::string(keys::kSystemBucket),
                 concat(prefix_of(site), day_name(start_), '/', page_name(start_)), now};
  put.user.emplace(keys::kEtag, to_hex(md5("")));
  put.system.emplace(kPageKey, encode());
  return put;
}

Result<TimelinePage> timeline_page_at(StoreHistory& store, const Uuid& site, Timestamp time) {
  if (time < Timestamp()) return TimelinePage();
  const std::string key = XLFS_TRY(key_of_page_at(store, prefix_of(site), time));
  return key.empty() ? TimelinePage() : read_page(store, key);
}

Result<TimelinePage> timeline_page_from(StoreHistory& store, const Uuid& site, Timestamp start) {
  auto page = read_page(store, concat(prefix_of(site), day_name(start), '/', page_name(start)));
  return page.is(ErrorCode::kNotFound) ? timeline_page_at(store, site, start) : page;
}

Result<std::optional<TimelinePage>> timeline_page_after(StoreHistory& store, const Uuid& site,
                                                        Timestamp start) {
  const std::string prefix = prefix_of(site);
  const ListPage found =
      XLFS_TRY(store.list({.bucket = std::string(keys::kSystemBucket),
                           .prefix = prefix,
                           .after_key = concat(prefix, day_name(start), '/', page_name(start)),
                           .limit = 1}));
  if (found.entries.empty()) return std::nullopt;
  return XLFS_TRY(read_page(store, found.entries[0].key));
}

Result<void> forget_timelines_before(SiteStore& store, Timestamp time) {
  const std::string bucket(keys::kSystemBucket);
  const Timestamp midnight = std::chrono::floor<std::chrono::days>(time);
  if (midnight < Timestamp()) return {};
  for (const std::string& site : XLFS_TRY(sorted_names(store, kTimelinePrefix))) {
    const std::string prefix = concat(kTimelinePrefix, site, '/');
    const std::string needed = XLFS_TRY(key_of_page_at(store, prefix, midnight));
    if (needed.empty()) continue;
    Batch batch{Writer::kInternal};
    for (const ListEntry& page :
         XLFS_TRY(store.list({.bucket = bucket, .prefix = prefix})).entries) {
      if (page.key < needed) batch.operations.emplace_back(DeleteKey{bucket, page.key, time});
    }
    if (!batch.operations.empty()) XLFS_TRY(store.commit(std::move(batch)));
  }
  return {};
}

}  // namespace xlfs
