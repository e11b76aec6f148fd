#pragma once

#include "peersync/remote/s3_client.h"

namespace xlfs::remote {

// The store's buckets, or the one that is mounted. Thread-safe.
class BucketList {
 public:
  // If `only` names a bucket, the list is just that bucket, and the store is not asked for it.
  BucketList(S3Client& client, std::string only, std::chrono::milliseconds freshness)
      : client_(client), only_(std::move(only)), freshness_(freshness) {}

  // Sorted by name.
  Result<std::vector<BucketInfo>> all();
  Result<void> make(const std::string& name);
  Result<void> remove(const std::string& name);

  // The cheapest request that shows whether the store serves this mount. Asks each site once.
  Result<void> check(std::string_view prefix);

 private:
  void forget();

  S3Client& client_;
  const std::string only_;
  const std::chrono::milliseconds freshness_;

  std::mutex mutex_;
  std::vector<BucketInfo> buckets_;
  SteadyTime asked_at_ = SteadyTime::min();
  SteadyTime changed_at_ = SteadyTime::min();
};

// Whether the bucket keeps every version of every key.
Result<bool> is_versioned(S3Client& client, const std::string& bucket);

}  // namespace xlfs::remote
