#pragma once

#include "engine/api/bucket_settings.h"
#include "engine/api/object.h"

namespace xlfs {

namespace keys {

// In the system bucket, followed by a name: the last .metadata.bin of a bucket that was removed
// while the site had peers. Its time is that of the removal.
constexpr std::string_view kRemovedBuckets = "config/xlfs/removed-buckets/";

}  // namespace keys

// The document that turns object lock on, with no default retention.
BucketSetting object_lock_enabled(Timestamp now);

// MinIO's addition to a versioning configuration: the keys that are to have no history.
struct VersioningExclusions {
  // In these, '*' is any text and '?' one character.
  std::vector<std::string> prefixes;
  // This needs no work, since a key that ends in '/' has only the null version anyway.
  bool folders = false;

  static VersioningExclusions parse(std::string_view document);
  // Never true of a directory marker or a record of the file system.
  bool covers(const std::string& key) const;
};

// A bucket's .metadata.bin.
struct BucketMetadata {
  BucketInfo info;
  // Fields that xlfs does not know, with their packed values.
  Metadata unknown;
  // Read from the settings.
  VersioningExclusions exclusions;

  // The key of the object in the system bucket.
  static std::string key_for(std::string_view bucket);
  static Result<BucketMetadata> parse(std::string_view bucket, std::string_view bytes);
  std::string serialize() const;

  // xlfs's own settings are also kept in a second object, because MinIO drops them. These give that
  // object's key and bytes, and take from such a copy the settings that are missing here.
  static std::string own_key_for(std::string_view bucket);
  std::string serialize_own() const;
  void restore_own(const BucketMetadata& copy);

  // kInvalidArgument unless `name` ends in "XML" or "JSON", as all settings do.
  Result<void> set(std::string_view name, BucketSetting setting);
};

}  // namespace xlfs
