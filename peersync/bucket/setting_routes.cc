#include "peersync/bucket/setting_routes.h"

#include <algorithm>
#include <array>

#include "engine/api/bucket_settings.h"
#include "peersync/auth/sigv4.h"
#include "peersync/bucket/quota_json.h"
#include "peersync/bucket/settings.h"
#include "peersync/protocol/api_error.h"
#include "peersync/protocol/xml.h"
#include "peersync/s3/request_fields.h"

namespace xlfs {
namespace {

using s3::Reply;

constexpr size_t kMaxDocumentBytes = kMiB;

struct Subresource {
  std::string_view setting;
  const char* selector;
  std::string_view read_action;
  std::string_view write_action;
  // The error code for reading the setting while it is unset. If "", an empty document is given.
  std::string_view absence;
  bool is_deletable = true;
};

constexpr std::array<Subresource, 6> kSubresources{{
    {settings::kTagging, "tagging", "s3:GetBucketTagging", "s3:PutBucketTagging", "NoSuchTagSet"},
    {kCorsSetting, "cors", "s3:GetBucketCors", "s3:PutBucketCors", "NoSuchCORSConfiguration"},
    {settings::kLifecycle, "lifecycle", "s3:GetLifecycleConfiguration",
     "s3:PutLifecycleConfiguration", "NoSuchLifecycleConfiguration"},
    {settings::kEncryption, "encryption", "s3:GetEncryptionConfiguration",
     "s3:PutEncryptionConfiguration", "ServerSideEncryptionConfigurationNotFoundError"},
    {settings::kObjectLock, "object-lock", "s3:GetBucketObjectLockConfiguration",
     "s3:PutBucketObjectLockConfiguration", "ObjectLockConfigurationNotFoundError", false},
    {settings::kNotification, "notification", "s3:GetBucketNotification",
     "s3:PutBucketNotification", "", false},
}};

Result<void> store_setting(s3::Context& context, const Call& call, const BucketInfo& bucket,
                           std::string_view setting, std::string document) {
  // A file that was closed under the old setting is stored under it.
  if (setting == settings::kEncryption || setting == settings::kObjectLock) {
    XLFS_TRY(context.fence.settle({bucket.name, "", true}));
  }
  const SetBucketSetting change{
      bucket.name, std::string(setting), {std::move(document), context.clock.now()}};
  const CommittedBatch batch = XLFS_TRY(context.store.commit({.operations = {change}}));
  return call.bucket.empty() ? Result<void>() : s3::wait_for_peers(context, call, batch.id);
}

Reply get_setting(s3::Context& context, const Subresource& what, const Call& call) {
  const BucketInfo bucket = XLFS_TRY(s3::live_bucket(context.store, call.bucket));
  const std::string_view document = bucket.document(what.setting);
  if (document.empty() && what.absence.empty()) {
    return XmlWriter("NotificationConfiguration").response();
  }
  if (document.empty()) {
    return api_error({what.absence, 404, ErrorCode::kNotFound}, "bucket ", bucket.name, " has no ",
                     what.selector, " configuration");
  }
  http::Response response = xml_response(std::string(document));
  if (call.parameter("withUpdatedAt") == "true") {
    response.headers.set("X-Minio-LifecycleConfig-UpdatedAt",
                         sigv4::format_time(bucket.settings.find(what.setting)->second.updated_at));
  }
  return response;
}

// Refuses unknown webhooks, unless the bucket already names them, so its rules can still be edited.
Result<void> check_targets(Notifier& notifier, const BucketInfo& bucket,
                           std::string_view document) {
  if (document.empty()) return {};
  const auto old = Notifications::parse(bucket.document(settings::kNotification));
  for (const NotificationRule& rule : XLFS_TRY(Notifications::parse(document)).rules) {
    const auto same_target = [&rule](const auto& other) { return other.target == rule.target; };
    if (notifier.has_target(rule.target) || (old && std::ranges::any_of(old->rules, same_target))) {
      continue;
    }
    return invalid("this site has no webhook named ", rule.target,
                   "; add it with `mc admin config set ALIAS notify_webhook:", rule.target,
                   " endpoint=URL`");
  }
  return {};
}

Reply put_setting(s3::Context& context, Notifier& notifier, const Subresource& what,
                  const Call& call) {
  const BucketInfo bucket = XLFS_TRY(s3::live_bucket(context.store, call.bucket));
  std::string document = XLFS_TRY(accept_setting(context.store, what.setting, call.body));
  if (what.setting == settings::kObjectLock && bucket.versioning != Versioning::kEnabled) {
    return api_error(
        ApiCode::kInvalidBucketState,
        "object lock needs versioning; enable that first, or make the bucket with lock");
  }
  if (what.setting == settings::kNotification) {
    XLFS_TRY(check_targets(notifier, bucket, document));
    // What happened under the old rules is announced under them.
    XLFS_TRY(context.fence.settle({bucket.name, "", true}));
    XLFS_TRY(notifier.catch_up());
  }
  XLFS_TRY(store_setting(context, call, bucket, what.setting, std::move(document)));
  return http::Response();
}

Reply delete_setting(s3::Context& context, const Subresource& what, const Call& call) {
  const BucketInfo bucket = XLFS_TRY(s3::live_bucket(context.store, call.bucket));
  XLFS_TRY(store_setting(context, call, bucket, what.setting, {}));
  return http::Response{.status = 204};
}

Result<BucketInfo> bucket_of_admin_call(s3::Context& context, const Call& call) {
  XLFS_TRY(check_bucket_name(call.parameter("bucket")));
  return s3::live_bucket(context.store, call.parameter("bucket"));
}

Reply get_quota(s3::Context& context, const Call& call) {
  const BucketInfo bucket = XLFS_TRY(bucket_of_admin_call(context, call));
  const std::string_view document = bucket.document(settings::kQuota);
  return json_response(document.empty() ? format_quota(0) : std::string(document));
}

Reply put_quota(s3::Context& context, const Call& call) {
  const BucketInfo bucket = XLFS_TRY(bucket_of_admin_call(context, call));
  XLFS_TRY(store_setting(context, call, bucket, settings::kQuota,
                         XLFS_TRY(accept_setting(context.store, settings::kQuota, call.body))));
  return http::Response();
}

}  // namespace

void add_setting_routes(Gateway& gateway, s3::Context& context, Notifier& notifier) {
  constexpr auto kBucket = Route::Target::kBucket;
  for (const Subresource& what : kSubresources) {
    Route get{"GET", kBucket, what.selector, what.read_action,
              [&](Call& call) { return get_setting(context, what, call); }};
    if (what.setting == settings::kLifecycle) get.parameters = {"withUpdatedAt"};
    gateway.add(std::move(get));
    gateway.add({.method = "PUT",
                 .target = kBucket,
                 .selector = what.selector,
                 .action = what.write_action,
                 .handler = [&](Call& call) { return put_setting(context, notifier, what, call); },
                 .max_body_bytes = kMaxDocumentBytes});
    if (!what.is_deletable) continue;
    gateway.add({"DELETE", kBucket, what.selector, what.write_action,
                 [&](Call& call) { return delete_setting(context, what, call); }});
  }
  gateway.add({"GET", Route::Target::kPath, "/minio/admin/v3/get-bucket-quota",
               "admin:GetBucketQuota", [&](Call& call) { return get_quota(context, call); }});
  gateway.add({"PUT", Route::Target::kPath, "/minio/admin/v3/set-bucket-quota",
               "admin:SetBucketQuota", [&](Call& call) { return put_quota(context, call); }});
}

}  // namespace xlfs
