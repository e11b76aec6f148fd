#pragma once

#include "engine/api/object.h"
#include "engine/api/store_options.h"
#include "engine/base/logger.h"

namespace xlfs {

// Something on the drives that a site would not serve.
struct Unservable {
  std::string bucket;
  // Empty if it is the bucket's settings.
  std::string key;
  // Absent if it is the whole key.
  std::optional<VersionId> version;
  std::string reason;
};

// What a site on some drives would serve.
struct DriveCheck {
  struct Pool {
    size_t sets = 0;
    int drives_per_set = 0;
  };
  struct Bucket {
    std::string name;
    uint64_t keys = 0;
    // These two leave out delete markers, and what cannot be served.
    uint64_t versions = 0;
    uint64_t bytes = 0;
  };

  std::vector<Pool> pools;
  // Why each drive that cannot be used is so.
  std::vector<std::string> unusable_drives;
  std::vector<Bucket> buckets;
  uint64_t unservable_count = 0;
};

// Opens every version on drives that no daemon has, and reads the first byte of each of its parts.
// That finds what xlfs cannot decode or decrypt, and parts with too few shards. Writes nothing.
Result<DriveCheck> check_drives(const std::vector<std::string>& paths,
                                const LocalStoreOptions& options, const Logger& logger,
                                const std::function<void(const Unservable&)>& on_unservable);

}  // namespace xlfs
