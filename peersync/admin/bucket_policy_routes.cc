#include "engine/api/bucket_settings.h"
#include "peersync/admin/iam_routes.h"
#include "peersync/iam/minio_policy.h"
#include "peersync/replication/replicator.h"
#include "peersync/s3/request_fields.h"

namespace xlfs::iam {
namespace {

constexpr ApiCode kNoSuchBucketPolicy{"NoSuchBucketPolicy", 404, ErrorCode::kNotFound};
// S3's limit.
constexpr size_t kMaxBucketPolicyBytes = 20 * kKiB;

// Stores the policy of a PUT, or removes the policy for a DELETE. Gives the batch that did so.
Result<BatchId> set_bucket_policy(SiteStore& store, const Clock& clock, const Call& call) {
  XLFS_TRY(s3::live_bucket(store, call.bucket));
  std::string document;
  if (call.request.method == "PUT") {
    const Policy policy = XLFS_TRY(parse_policy(call.body));
    XLFS_TRY(policy.check(call.bucket));
    document = format_policy(policy);
  }
  if (document.size() > kMaxBucketPolicyBytes) {
    return api_error({"PolicyTooLarge", 400},
                     "a bucket's policy may be up to 20 KiB, less its blanks");
  }
  const std::string readable = policy_for_minio(document, call.bucket);
  if (readable == document) document.clear();
  const auto setting = [&](std::string_view name, const std::string& value) {
    return SetBucketSetting{call.bucket, std::string(name), {value, clock.now()}};
  };
  Batch batch{
      .operations = {setting(settings::kPolicy, readable), setting(kWholePolicySetting, document)}};
  return XLFS_TRY(store.commit(std::move(batch))).id;
}

Reply get_bucket_policy(SiteStore& store, const Call& call) {
  const BucketInfo bucket = XLFS_TRY(s3::live_bucket(store, call.bucket));
  const std::string_view document = bucket_policy(bucket);
  if (document.empty()) return api_error(kNoSuchBucketPolicy, "the bucket has no policy");
  return json_response(std::string(document));
}

}  // namespace

void add_bucket_policy_routes(Gateway& gateway, SiteStore& store, const Clock& clock,
                              Replicator& replicator) {
  constexpr auto kBucket = Route::Target::kBucket;
  const auto put = [&store, &clock, &replicator](Call& call) -> Reply {
    const BatchId batch = XLFS_TRY(set_bucket_policy(store, clock, call));
    XLFS_TRY(replicator.confirm_write(batch, call.bucket, "", call.request.abandoned));
    return http::Response{.status = 204};
  };
  gateway.add({"PUT", kBucket, "policy", "s3:PutBucketPolicy", put});
  gateway.add({"DELETE", kBucket, "policy", "s3:DeleteBucketPolicy", put});
  gateway.add({"GET", kBucket, "policy", "s3:GetBucketPolicy",
               [&store](Call& call) { return get_bucket_policy(store, call); }});
}

}  // namespace xlfs::iam
