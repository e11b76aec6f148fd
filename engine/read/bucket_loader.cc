#include "engine/read/bucket_loader.h"

#include "engine/api/bucket_settings.h"

namespace xlfs {
namespace {

std::string lost_settings_of(std::string_view bucket) {
  return concat("the settings of bucket ", bucket,
                " are damaged or lost, so it takes no writes and only ",
                "root reads it over S3; set them again, with its policy and encryption");
}

Result<void> add_bucket_names(DriveSet& drives, const SetReader& reader,
                              std::set<std::string>& names) {
  const auto listed = drives.gather<std::vector<DirectoryEntry>>(
      reader.voters(), [](Drive& drive, int) { return drive.list(""); });
  if (listed.succeeded.empty()) {
    return Error(ErrorCode::kNoQuorum,
                 "no up-to-date drive can be read; reconnect the missing ones");
  }
  std::map<std::string, int> votes;
  for (const int position : listed.succeeded) {
    for (const DirectoryEntry& entry : *listed.values[position]) {
      if (may_be_bucket(entry)) ++votes[entry.name];
    }
  }
  for (const auto& [name, count] : votes) {
    if (2 * count >= listed.succeeded.count()) names.insert(name);
  }
  return {};
}

}  // namespace

Result<std::vector<std::string>> find_bucket_names(const Pools& pools, KeyReader& reader) {
  std::set<std::string> names;
  for (Roster* set : pools.sets())
    XLFS_TRY(add_bucket_names(set->drives(), reader.of(set->id()), names));
  return std::vector(names.begin(), names.end());
}

Result<BucketMetadata> load_settings(VersionOpener& opener, const Bucket& system,
                                     const std::string& name, bool must_exist,
                                     const Logger& logger) {
  bool is_damaged = false;
  const auto read = [&](const std::string& key) -> Result<BucketMetadata> {
    const auto bytes = opener.read_whole(system, key);
    if (bytes.is(ErrorCode::kNotFound, ErrorCode::kInvalidName)) {
      is_damaged = is_damaged || (must_exist && key == BucketMetadata::key_for(name));
      return BucketMetadata{{name}};
    }
    if (!bytes && !bytes.is(ErrorCode::kCorrupt, ErrorCode::kUnsupported)) return bytes.error();
    auto stored = bytes ? BucketMetadata::parse(name, *bytes) : bytes.error();
    if (stored) return stored;
    logger.error(lost_settings_of(name), ": ", stored.error().message);
    is_damaged = true;
    return BucketMetadata{{name}};
  };
  BucketMetadata metadata = XLFS_TRY(read(BucketMetadata::key_for(name)));
  // Assume that versioning was on, so that setting the bucket up again does not turn it off.
  if (is_damaged)
    XLFS_TRY(metadata.set(settings::kVersioning, enable_versioning(name, {}).setting));
  metadata.restore_own(XLFS_TRY(read(BucketMetadata::own_key_for(name))));
  metadata.info.has_lost_settings = is_damaged;
  return metadata;
}

Result<void> LostSettingsGuard::admit(const WriteIntent& intent) {
  if (intent.key.empty() && intent.operation != nullptr &&
      std::holds_alternative<SetBucketSetting>(*intent.operation)) {
    return {};
  }
  const auto bucket = buckets_.find(intent.bucket);
  if (!bucket || !(*bucket)->metadata.info.has_lost_settings) return {};
  return Error(ErrorCode::kReadOnly, lost_settings_of(intent.bucket));
}

std::vector<std::string> LostSettingsGuard::problems() const {
  std::vector<std::string> found;
  for (const BucketPtr& bucket : buckets_.all()) {
    const BucketInfo& info = bucket->metadata.info;
    if (info.has_lost_settings) found.push_back(lost_settings_of(info.name));
  }
  return found;
}

}  // namespace xlfs
