// The part of BatchPlan that stores snapshots, and keeps the buckets that they have.

#include <algorithm>

#include "engine/api/bucket_settings.h"
#include "engine/base/time_format.h"
#include "engine/commit/batch_plan.h"
#include "engine/past/shadows.h"
#include "engine/past/snapshot_holds.h"

namespace xlfs {
namespace {

// Every setting of xlfs's own is a rule, but for those that mark a bucket as removed.
bool is_rule_setting(std::string_view name) {
  if (name.starts_with(settings::kOwnPrefix)) return !name.starts_with("XlfsRemoved");
  return name == settings::kPolicy || name == settings::kQuota || name == settings::kNotification ||
         name == settings::kLifecycle || name == settings::kTagging;
}

// A locked snapshot may only have its lock extended, or become detached.
Result<void> check_lock_kept(const Snapshot& old, const Snapshot* next, Timestamp now) {
  if (!old.is_locked(now)) return {};
  if (next != nullptr && next->lock_end() >= old.lock_end()) {
    Snapshot expected = old;
    expected.locked_until = next->locked_until;
    expected.locked_here_until = next->locked_here_until;
    expected.is_detached = old.is_detached || next->is_detached;
    if (expected == *next) return {};
  }
  return Error(ErrorCode::kLocked, "the snapshot ", old.name, " is locked until ",
               format_rfc3339(std::chrono::ceil<std::chrono::seconds>(old.lock_end())),
               ", and nothing shortens a lock");
}

}  // namespace

Result<void> BatchPlan::replace_snapshots(std::span<const Snapshot> next) {
  const std::string system(keys::kSystemBucket);
  const auto key_of = [](const Snapshot& snapshot) {
    return concat(keys::kSnapshotRecords, snapshot.id.str());
  };
  for (const Snapshot& old : *context_.snapshots) {
    const auto kept = std::ranges::find(next, old.id, &Snapshot::id);
    XLFS_TRY(check_lock_kept(old, kept == next.end() ? nullptr : &*kept, context_.now));
    if (kept != next.end()) continue;
    DeleteKey record{system, key_of(old)};
    XLFS_TRY(plan(record));
  }
  for (const Snapshot& snapshot : next) {
    const auto old = snapshot_with_id(context_.snapshots, snapshot.id);
    if (old && *old == snapshot) continue;
    XLFS_TRY(store_document(key_of(snapshot), encode_snapshot(snapshot)));
    for (const std::string& name : snapshot.buckets) {
      const auto home = bucket(name);
      if (!home || (*home)->metadata.info.versioning == Versioning::kEnabled) continue;
      SetBucketSetting setting = enable_versioning(name, context_.now);
      XLFS_TRY(plan(setting));
    }
  }
  // Deleting a snapshot is how full drives are emptied, so this may use the last reserve.
  adds_data_ = false;
  return record_gaps();
}

Result<Change> BatchPlan::hide_bucket(const Bucket& bucket, const Snapshot& holder) {
  const BucketInfo& info = bucket.metadata.info;
  // A peer that hides a bucket sends the setting. This one has no such snapshot any more.
  if (context_.writer == Writer::kPeer)
    return Error(ErrorCode::kNotEmpty, held_by(holder, concat("the bucket ", info.name)).message);
  const Error not_empty{
      ErrorCode::kNotEmpty, "the bucket ", info.name,
      " still holds objects, or old versions that no snapshot shows; remove or purge them first"};
  const auto check = [&](std::string_view key,
                         std::span<const StoredVersion> entries) -> Result<void> {
    if (real_key_of(key).starts_with(keys::kRecordPrefix)) return {};
    std::vector<DatedVersion> visible;
    for (const StoredVersion& entry : entries) {
      if (is_visible(entry)) visible.push_back({entry.stamp, &entry.system, entry.delete_marker});
    }
    for (size_t i = 0; i < visible.size(); ++i) {
      if (visible[i].delete_marker) continue;
      if ((i == 0 && !is_shadow(key)) ||
          holders_of(context_.snapshots, info.name, key, visible, i).empty())
        return not_empty;
    }
    return {};
  };
  XLFS_TRY(check_keys(info.name, check, not_empty));
  // A bucket that is made again under this name must not inherit a policy, or any other rule.
  for (const auto& [name, setting] : info.settings) {
    if (!is_rule_setting(name) || setting.document.empty()) continue;
    SetBucketSetting cleared{info.name, name, {"", context_.now}};
    XLFS_TRY(plan(cleared));
  }
  SetBucketSetting removed{info.name, std::string(settings::kRemoved), {"true", context_.now}};
  return plan(removed);
}

Result<Change> BatchPlan::revive_bucket(const MakeBucket& make) {
  if (make.object_lock && !XLFS_TRY(bucket(make.bucket))->metadata.info.object_lock) {
    SetBucketSetting lock{make.bucket, std::string(settings::kObjectLock),
                          object_lock_enabled(context_.now)};
    XLFS_TRY(plan(lock));
  }
  SetBucketSetting back{make.bucket, std::string(settings::kRemoved), {"", context_.now}};
  return plan(back);
}

}  // namespace xlfs
