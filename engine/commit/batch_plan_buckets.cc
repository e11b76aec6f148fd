// The part of BatchPlan that makes, removes and configures buckets.

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/commit/batch_plan.h"
#include "engine/commit/system_document.h"
#include "engine/meta/key_name.h"
#include "engine/meta/version_view.h"
#include "engine/past/shadows.h"
#include "engine/past/snapshot_holds.h"
#include "engine/read/listing.h"

namespace xlfs {
namespace {

bool keeps_bucket(std::string_view key, std::span<const StoredVersion> versions) {
  return !real_key_of(key).starts_with(keys::kRecordPrefix) &&
         std::ranges::any_of(versions, [&](const StoredVersion& version) {
           return is_visible(version) && !(version.delete_marker && key.ends_with('/'));
         });
}

Result<void> turn_versioning_on(BucketMetadata& metadata, Timestamp now) {
  if (metadata.info.versioning == Versioning::kEnabled) return {};
  return metadata.set(settings::kVersioning, enable_versioning(metadata.info.name, now).setting);
}

// A local change always takes effect, and is dated after the setting that it replaces, whatever the
// clocks say. A peer's change is ranked against the present setting in the same way on every site.
bool takes_effect(SetBucketSetting& change, const BucketInfo& bucket, Writer writer) {
  constexpr std::chrono::nanoseconds kTick(1);
  BucketSetting& next = change.setting;
  const auto old = bucket.settings.find(change.name);
  if (writer != Writer::kPeer) {
    Timestamp seen = bucket.created_at;
    if (old != bucket.settings.end()) seen = std::max(seen, old->second.updated_at);
    next.updated_at = std::max(next.updated_at, std::min(seen, Timestamp::max() - kTick) + kTick);
    return true;
  }
  const auto rank = [](const BucketSetting& one) {
    return std::tuple(one.updated_at, one.document.empty(), std::string_view(one.document));
  };
  return old == bucket.settings.end() || rank(next) > rank(old->second);
}

}  // namespace

Result<void> BatchPlan::store_document(std::string key, std::string bytes) {
  PutVersion put = put_system_document(std::move(key), std::move(bytes), context_.now);
  XLFS_TRY(plan(put));
  return {};
}

Result<void> BatchPlan::store_bucket(std::shared_ptr<Bucket> bucket) {
  const std::string& name = bucket->metadata.info.name;
  XLFS_TRY(store_document(BucketMetadata::key_for(name), bucket->metadata.serialize()));
  buckets_[name] = std::move(bucket);
  return {};
}

Result<Change> BatchPlan::plan(MakeBucket& make) {
  XLFS_TRY(check_bucket_name(make.bucket));
  if (const auto old = bucket(make.bucket)) {
    if ((*old)->metadata.info.is_removed && context_.writer != Writer::kPeer)
      return revive_bucket(make);
    return Error(ErrorCode::kExists, "the bucket ", make.bucket, " exists");
  }
  BucketMetadata metadata{{make.bucket, make.created_at}};
  if (make.object_lock) {
    XLFS_TRY(metadata.set(settings::kObjectLock, object_lock_enabled(make.created_at)));
  }
  if (make.object_lock || !context_.peers.empty()) {
    XLFS_TRY(turn_versioning_on(metadata, make.created_at));
  }
  XLFS_TRY(store_bucket(Bucket::make(std::move(metadata), wiring_.pins)));
  record_.made_buckets.push_back(make.bucket);
  return Change{Change::Kind::kBucketMade, make.bucket, {}, {}, make.created_at};
}

Result<void> BatchPlan::check_keys(const std::string& name, const KeyCheck& check,
                                   const Error& damaged) {
  for (const auto& [path, own] : keys_) {
    if (own.bucket() == name) XLFS_TRY(check(own.key(), own.versions()));
  }
  const auto& made = record_.made_buckets;
  if (contains(made, name)) return {};
  KeyWalk walk(wiring_.reader, name, "", "");
  XLFS_TRY(walk.run([&](const std::string& key, const XlMeta& meta) -> Result<bool> {
    if (keys_.contains(object_path(name, key))) return true;
    const auto versions = meta.versions();
    if (!versions) return damaged;
    XLFS_TRY(check(key, *versions));
    return true;
  }));
  if (walk.passed_over_damage()) return damaged;
  return {};
}

Result<void> BatchPlan::check_removable(const Bucket& bucket, bool force) {
  const BucketInfo& info = bucket.metadata.info;
  if (!force) {
    const Error not_empty{ErrorCode::kNotEmpty, "the bucket ", info.name,
                          " still holds objects or old versions; ", "remove or purge them first"};
    const auto check = [&](std::string_view key, std::span<const StoredVersion> versions) {
      return keeps_bucket(key, versions) ? Result<void>(not_empty) : Result<void>();
    };
    return check_keys(info.name, check, not_empty);
  }
  if (!info.object_lock) return {};
  const auto check = [&](std::string_view key,
                         std::span<const StoredVersion> versions) -> Result<void> {
    for (const StoredVersion& version : versions) {
      const auto unlocked = check_destroyable(version, info.default_retention, context_.now, false);
      if (unlocked) continue;
      return Error(ErrorCode::kLocked, info.name, '/', key, ": ", unlocked.error().message);
    }
    return {};
  };
  return check_keys(
      info.name, check,
      {ErrorCode::kLocked, "a damaged key of ", info.name, " may be locked; run xlfs heal"});
}

Result<Change> BatchPlan::plan(RemoveBucket& remove) {
  const std::string& name = remove.bucket;
  if (name == keys::kSystemBucket)
    return Error(ErrorCode::kInvalidName, name + " cannot be removed");
  const BucketPtr old = XLFS_TRY(bucket(name));
  for (const Snapshot& snapshot : *context_.snapshots) {
    const bool is_ahead =
        snapshot.state == Snapshot::State::kArriving && context_.writer == Writer::kPeer;
    if (snapshot.has_bucket(name) && !is_ahead) return hide_bucket(*old, snapshot);
  }
  XLFS_TRY(check_removable(*old, remove.force));
  std::erase_if(keys_, [&](const auto& entry) { return entry.second.bucket() == name; });
  std::erase_if(loaded_, [&](const auto& entry) { return entry.first.starts_with(name + "/"); });
  std::erase_if(before_, [&](const auto& entry) { return entry.first.starts_with(name + "/"); });
  growth_.erase(name);
  if (std::erase(record_.made_buckets, name) == 0)
    record_.removed_buckets.push_back({name, old->trash});
  for (const std::string& key :
       {BucketMetadata::key_for(name), BucketMetadata::own_key_for(name)}) {
    DeleteKey metadata{std::string(keys::kSystemBucket), key};
    XLFS_TRY(plan(metadata));
  }
  if (!context_.peers.empty()) {
    XLFS_TRY(store_document(concat(keys::kRemovedBuckets, name), old->metadata.serialize()));
  }
  if (versioning_of(*old) != Versioning::kOff)
    gaps_[name].push_back({"", old->metadata.info.created_at, context_.now});
  buckets_[name] = nullptr;
  return Change{Change::Kind::kBucketRemoved, name, {}, {}, context_.now};
}

Result<Change> BatchPlan::plan(SetBucketSetting& setting) {
  if (setting.bucket == keys::kSystemBucket) {
    return Error(ErrorCode::kInvalidName, setting.bucket + " has no settings");
  }
  const BucketPtr old = XLFS_TRY(bucket(setting.bucket));
  const BucketInfo& before = old->metadata.info;
  auto changed = std::make_shared<Bucket>(*old);
  const BucketInfo& after = changed->metadata.info;
  if (!takes_effect(setting, before, context_.writer)) {
    return Change{Change::Kind::kNothing, setting.bucket, setting.name};
  }
  const Timestamp stamp = setting.setting.updated_at;
  XLFS_TRY(changed->metadata.set(setting.name, std::move(setting.setting)));
  if (setting.name == settings::kVersioning && after.versioning != Versioning::kEnabled) {
    if (!context_.peers.empty())
      return Error(ErrorCode::kNotPermitted, "versioning stays on while the site has a peer");
    if (snapshot_with_bucket(context_.snapshots, setting.bucket) != nullptr)
      return Error(ErrorCode::kNotPermitted, "versioning stays on in a bucket that a snapshot has");
    if (after.object_lock)
      return Error(ErrorCode::kNotPermitted, "versioning stays on in a bucket with object lock");
  }
  if (before.versioning != Versioning::kOff && after.versioning == Versioning::kOff) {
    return invalid("versioning can be suspended, but not switched off");
  }
  if (before.object_lock && !after.object_lock) {
    return Error(ErrorCode::kNotPermitted, "object lock cannot be switched off");
  }
  if (after.object_lock) XLFS_TRY(turn_versioning_on(changed->metadata, stamp));
  // Until versioning was enabled, whatever was replaced or removed left no trace, so that is a gap.
  if (before.versioning != Versioning::kEnabled && after.versioning == Versioning::kEnabled &&
      !contains(record_.made_buckets, setting.bucket)) {
    const Timestamp since = before.versioning == Versioning::kOff
                                ? before.created_at
                                : before.settings.find(settings::kVersioning)->second.updated_at;
    gaps_[setting.bucket].push_back({"", since, context_.now});
  }
  // If the settings were lost, the copy of xlfs's own may be the damaged object, so rewrite it too.
  if (std::exchange(changed->metadata.info.has_lost_settings, false) ||
      setting.name.starts_with(settings::kOwnPrefix)) {
    XLFS_TRY(store_document(BucketMetadata::own_key_for(setting.bucket),
                            changed->metadata.serialize_own()));
  }
  XLFS_TRY(store_bucket(std::move(changed)));
  return Change{Change::Kind::kBucketSettingChanged, setting.bucket, setting.name, {}, stamp};
}

}  // namespace xlfs
