#include "peersync/replication/receive/arrival.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/meta/replication_marks.h"
#include "peersync/replication/wire/version_edits.h"

namespace xlfs {
namespace {

using Kind = Change::Kind;

bool is_in_place(const Change& change) {
  return change.version.is_nil() || change.kind == Kind::kVersionUpdated;
}

// A later edit replaces an earlier one, but an edit of a null version does not replace its write.
bool replaces(const Change& change) {
  return change.version.is_nil() != (change.kind == Kind::kVersionUpdated);
}

Result<bool> version_arrived(HistoryCache& histories, const OwedChange& name) {
  const Change& change = name.change;
  const auto history = XLFS_TRY(histories.of({change.bucket, change.key}));
  const auto held = std::ranges::find(*history, change.version, &ObjectVersion::id);
  if (change.kind == Kind::kVersionRemoved) {
    return held == history->end() || marks::is_hidden(*held) || held->stamp > change.stamp;
  }
  if (held == history->end() || held->stamp < change.stamp) return false;
  return marks::is_hidden(*held) || !edits::any_later(name.edit_times, held->system);
}

}  // namespace

Result<bool> has_arrived(LocalStore& store, HistoryCache& histories, const OwedChange& name) {
  const Change& change = name.change;
  if (change.bucket == keys::kSystemBucket) return false;
  const auto bucket = store.bucket(change.bucket);
  if (bucket.is(ErrorCode::kNoSuchBucket)) {
    return change.kind == Kind::kVersionRemoved || change.kind == Kind::kBucketRemoved;
  }
  if (!bucket) return bucket.error();
  switch (change.kind) {
    case Kind::kNothing:
    case Kind::kBucketMade:
      return true;
    case Kind::kBucketRemoved:
      return bucket->created_at > change.stamp;
    case Kind::kBucketSettingChanged: {
      const auto setting = bucket->settings.find(change.key);
      return setting != bucket->settings.end() && setting->second.updated_at >= change.stamp;
    }
    case Kind::kVersionAdded:
    case Kind::kDeleteMarkerAdded:
    case Kind::kVersionRemoved:
    case Kind::kVersionUpdated:
      break;
  }
  return version_arrived(histories, name);
}

void Supersessions::note(const OwedChange& name) {
  const Change& change = name.change;
  if (change.kind == Kind::kBucketRemoved) removed_buckets_[change.bucket] = name.batch;
  if (change.kind == Kind::kVersionRemoved && !change.version.is_nil()) {
    removed_.insert(change.version);
  }
  if (replaces(change)) rewritten_[{{change.bucket, change.key}, change.version}] = name.batch;
}

bool Supersessions::is_superseded(const OwedChange& name) const {
  const Change& change = name.change;
  if (change.kind != Kind::kVersionRemoved) {
    const auto bucket = removed_buckets_.find(change.bucket);
    if (bucket != removed_buckets_.end() && bucket->second > name.batch) return true;
    if (removed_.contains(change.version)) return true;
  }
  const auto last = rewritten_.find({{change.bucket, change.key}, change.version});
  return is_in_place(change) && last != rewritten_.end() && last->second > name.batch;
}

}  // namespace xlfs
