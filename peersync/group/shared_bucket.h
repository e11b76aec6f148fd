#pragma once

#include "engine/api/gaps.h"
#include "peersync/group/site_summary.h"

// The form in which a bucket and its settings travel between sites.
namespace xlfs {

constexpr std::string_view kPeerBucketPath = "/minio/xlfs/peer/v2/bucket";

// The body of PUT kPeerBucketPath.
std::string format_shared_bucket(const BucketInfo& bucket, const Gaps& gaps = {});
Gaps gaps_of_shared_bucket(std::string_view text);
Result<BucketInfo> parse_shared_bucket(std::string_view text);

// Whether MinIO sends the setting as JSON, rather than as XML in base64.
bool is_json(const MinioSetting& setting);
// Empty and undated if the bucket has never had the setting.
BucketSetting setting_of(const BucketInfo& bucket, std::string_view name);

}  // namespace xlfs
