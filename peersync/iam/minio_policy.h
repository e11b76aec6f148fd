#pragma once

#include "peersync/iam/record.h"

// One policy that MinIO cannot read stops all of its identities, or the bucket, from loading. So
// MinIO gets only the part of a policy that it can read, which never allows more than the whole.
namespace xlfs::iam {

// Give `bucket` for a bucket's policy. The result is then "" if MinIO can read none of it.
std::string policy_for_minio(std::string_view document, std::string_view bucket = {});
// A field as MinIO is to see it.
std::string value_for_minio(Kind kind, const Record& record, std::string_view name);

// Holds a bucket's whole policy, where MinIO's setting cannot.
constexpr std::string_view kWholePolicySetting = "XlfsPolicyJSON";
// The bucket's whole policy, or MinIO's setting if MinIO has changed that since.
std::string_view bucket_policy(const BucketInfo& bucket);

}  // namespace xlfs::iam
