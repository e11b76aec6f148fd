#pragma once

#include "engine/object.h"

namespace xlfs {

constexpr std::string_view kVersioningSetting = "VersioningConfigXML";

// A bucket's .metadata.bin.
struct BucketMetadata {
  BucketInfo info;
  // Fields that xlfs does not know, with their packed values.
  Metadata unknown;

  // The key of the object in the system bucket.
  static std::string key_for(std::string_view bucket);
  static Result<BucketMetadata> parse(std::string_view bucket, std::string_view bytes);
  std::string serialize() const;

  // kInvalidArgument unless `name` ends in "XML" or "JSON", as all settings do.
  Result<void> set(std::string_view name, BucketSetting setting);
};

}  // namespace xlfs
