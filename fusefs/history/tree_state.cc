#include "fusefs/history/tree_state.h"

#include <algorithm>
#include <set>

#include "fusefs/mapping/store_path.h"
#include "fusefs/tree/history_reader.h"

namespace xlfs {
namespace {

// For each site whose changes a view shows only up to some point: that point.
std::map<Uuid, Snapshot::SiteCut> cuts_of(const HistoryView& view) {
  const Moment& moment = view.moment();
  if (moment.snapshot) return moment.snapshot->cuts;
  std::map<Uuid, Snapshot::SiteCut> cuts;
  for (const auto& [site, time] : moment.earlier) {
    // A site that has written nothing in the view's term has no cut in it.
    if (time != Timestamp()) cuts[site] = {BatchId{static_cast<uint64_t>(unix_ns(time))}, time};
  }
  return cuts;
}

ChangeIndex::Range changes_after(const Uuid& site, const HistoryView& view,
                                 const std::optional<HistoryView>& other) {
  const auto others = other ? cuts_of(*other) : std::map<Uuid, Snapshot::SiteCut>();
  ChangeIndex::Range range{.own_after = view.earliest(), .received_after = view.earliest()};
  for (const auto& [origin, cut] : cuts_of(view)) {
    const auto same = others.find(origin);
    if (origin == site) {
      range.own_after = cut.at;
      if (view.moment().snapshot) range.own_after_batch = cut.batch;
    } else if (same == others.end() || same->second.batch != cut.batch) {
      range.received_after = std::min(range.received_after, cut.at);
    }
  }
  range.received_after -= kGreatestSkew;
  return range;
}

}  // namespace

Result<Child> TreeState::bucket(std::string_view name) const {
  const auto info = store_.bucket(name);
  const Snapshot* const snapshot = view_ ? view_->moment().snapshot.get() : nullptr;
  if (view_) XLFS_TRY(XLFS_TRY(HistoryReader::open(store_, *view_, name)).check_known(""));
  if (snapshot != nullptr ? !snapshot->has_bucket(name) : info.is(ErrorCode::kNoSuchBucket))
    return Child();
  if (!info) return info.error();
  const Timestamp time = view_ ? view_->moment().time : Timestamp::max();
  if (snapshot == nullptr && info->is_removed && info->removed_at() <= time) return Child();
  const std::string_view segment = last_segment_of(keys::kBucketMarker);
  Child child = XLFS_TRY(store_.child(name, keys::kRecordPrefix, segment,
                                      view_ ? std::optional(view_->moment()) : std::nullopt));
  child.is_directory = snapshot != nullptr || child.marker || info->created_at <= time;
  return child;
}

Result<Child> TreeState::child(const std::string& directory, std::string_view segment) const {
  if (directory.empty()) return bucket(segment);
  const std::string_view name = bucket_of(directory);
  const std::string_view prefix = key_of(directory);
  if (prefix.empty() && segment == last_segment_of(keys::kRecordPrefix)) return Child();
  if (view_ && view_->moment().snapshot && !view_->moment().snapshot->has_bucket(name))
    return Child();
  auto found = view_ ? XLFS_TRY(HistoryReader::open(store_, *view_, name)).child(prefix, segment)
                     : store_.child(name, prefix, segment);
  return found.is(ErrorCode::kNoSuchBucket) ? Child() : found;
}

Result<std::vector<std::string>> TreeState::segments(const std::string& directory) const {
  std::vector<std::string> names;
  if (directory.empty()) {
    for (BucketInfo& info : XLFS_TRY(store_.buckets())) names.push_back(std::move(info.name));
    return names;
  }
  const std::string_view name = bucket_of(directory);
  names = XLFS_TRY(
      view_ ? XLFS_TRY(HistoryReader::open(store_, *view_, name)).child_names(key_of(directory))
            : store_.live_names(name, key_of(directory)));
  std::ranges::sort(names);
  return names;
}

ChangeIndex::Range changes_between(const Uuid& site, const HistoryView& one,
                                   const std::optional<HistoryView>& other) {
  ChangeIndex::Range range = changes_after(site, one, other);
  if (!other) return range;
  const ChangeIndex::Range second = changes_after(site, *other, one);
  // An absent batch is the least, and leaves it to the time.
  range.own_after_batch = std::min(range.own_after_batch, second.own_after_batch);
  range.own_after = std::min(range.own_after, second.own_after);
  range.received_after = std::min(range.received_after, second.received_after);
  if (one.moment().snapshot && other->moment().snapshot) {
    range.until_batch =
        std::max(one.moment().snapshot->whole_since, other->moment().snapshot->whole_since);
  } else {
    range.stamped_until = std::max(one.moment().time, other->moment().time) + kGreatestSkew;
  }
  return range;
}

std::vector<std::string> with_directories_above(std::vector<std::string> paths,
                                                std::string_view prefix) {
  std::set<std::string> above;
  for (const std::string& path : paths) {
    for (size_t slash = path.find('/'); slash != path.npos; slash = path.find('/', slash + 1)) {
      if (slash + 1 >= prefix.size()) above.insert(path.substr(0, slash + 1));
    }
  }
  paths.insert(paths.end(), above.begin(), above.end());
  std::ranges::sort(paths);
  paths.erase(std::unique(paths.begin(), paths.end()), paths.end());
  return paths;
}

}  // namespace xlfs
