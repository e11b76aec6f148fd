#pragma once

#include "peersync/iam/record.h"

// One policy that MinIO cannot read stops all of its identities, or the bucket, from loading. So
// MinIO is given what it can read of a policy, and that never allows more than the whole.
namespace xlfs::iam {

// `bucket` is given for a bucket's policy, of which nothing may be left.
std::string policy_for_minio(std::string_view document, std::string_view bucket = {});
// A field as MinIO is to see it.
std::string value_for_minio(Kind kind, const Record& record, std::string_view name);

// Holds a bucket's whole policy, where MinIO's setting cannot.
constexpr std::string_view kWholePolicySetting = "XlfsPolicyJSON";
// That one, unless MinIO has since changed its own.
std::string_view bucket_policy(const BucketInfo& bucket);

}  // namespace xlfs::iam
