#include "peersync/replication/wire/removed_buckets.h"

#include "engine/meta/bucket_metadata.h"
#include "peersync/replication/wire/bucket_removal.h"
#include "peersync/state/system_files.h"

namespace xlfs {

Result<std::optional<BucketInfo>> removed_bucket(LocalStore& store, std::string_view name) {
  const auto bytes = read_system_file(store, concat(keys::kRemovedBuckets, name), Secrecy::kPlain);
  if (bytes.is(ErrorCode::kNotFound)) return std::optional<BucketInfo>();
  if (!bytes) return bytes.error();
  return std::optional(XLFS_TRY(BucketMetadata::parse(name, *bytes)).info);
}

Operation forget_removed_bucket(std::string_view name) {
  return remove_system_file(concat(keys::kRemovedBuckets, name));
}

Result<void> restore_removed_bucket(LocalStore& store, const std::string& name, Timestamp now) {
  const BucketInfo old = XLFS_TRY(removed_bucket(store, name)).value_or(BucketInfo{name, now});
  Batch batch{Writer::kPeer, {MakeBucket{name, old.created_at}, forget_removed_bucket(name)}};
  for (const auto& [setting, value] : old.settings) {
    if (is_shared_setting(setting))
      batch.operations.emplace_back(SetBucketSetting{name, setting, value});
  }
  XLFS_TRY(store.commit(std::move(batch)));
  return {};
}

Result<BucketInfo> bucket_without_namesake(LocalStore& store, const std::string& name) {
  const auto old = XLFS_TRY(removed_bucket(store, name));
  BucketInfo bucket = XLFS_TRY(store.bucket(name));
  if (!old) return bucket;
  Batch batch{Writer::kPeer, {forget_removed_bucket(name)}};
  for (const auto& [setting, value] : old->settings) {
    BucketSetting outranking{std::string(bucket.document(setting)), value.updated_at + 1ns};
    if (!is_shared_setting(setting) ||
        (setting == settings::kObjectLock && outranking.document.empty()))
      continue;
    batch.operations.emplace_back(SetBucketSetting{name, setting, std::move(outranking)});
  }
  XLFS_TRY(store.commit(std::move(batch)));
  return store.bucket(name);
}

bool is_shared_setting(std::string_view name) {
  return name != settings::kVersioning && name != settings::kReplication &&
         name != kRemovedByPeerSetting && !name.starts_with("BucketTargets");
}

}  // namespace xlfs
