#include "engine/read/bucket_loader.h"

#include "engine/api/bucket_settings.h"

namespace xlfs {
namespace {

std::string lost_settings_of(std::string_view bucket) {
  return concat("the settings of bucket ", bucket,
                " are damaged or lost, so it takes no writes and only ",
                "root reads it over S3; set them again, with its policy and encryption");
}

}  // namespace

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
