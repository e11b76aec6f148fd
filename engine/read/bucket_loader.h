#pragma once

#include "engine/api/write_guard.h"
#include "engine/read/version_opener.h"

namespace xlfs {

// The names of the buckets on the drives of any set.
Result<std::vector<std::string>> find_bucket_names(const Pools& pools, KeyReader& reader);

// Reads a bucket's settings from the system bucket. Settings that are damaged beyond repair give
// BucketInfo::has_lost_settings, and any other failure to read them is an error.
// With `must_exist`, settings that are absent count as lost too.
Result<BucketMetadata> load_settings(VersionOpener& opener, const Bucket& system,
                                     const std::string& name, bool must_exist,
                                     const Logger& logger);

// Refuses writes to a bucket whose settings are lost, since they may have asked for encryption or
// locks.
class LostSettingsGuard final : public WriteGuard {
 public:
  explicit LostSettingsGuard(const BucketTable& buckets) : buckets_(buckets) {}

  Result<void> admit(const WriteIntent& intent) override;
  // A message for each bucket whose settings are lost.
  std::vector<std::string> problems() const;

 private:
  const BucketTable& buckets_;
};

}  // namespace xlfs
