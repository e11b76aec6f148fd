#include "engine/base/text.h"
#include "peersync/api/xml.h"
#include "peersync/replication/bucket_removal.h"
#include "peersync/s3/request_fields.h"

namespace xlfs::s3 {
namespace {

constexpr std::string_view kVersioningSetting = "VersioningConfigXML";

Result<void> commit_one(Context& context, const Call& call, Operation operation) {
  const auto lease = XLFS_TRY(context.fence.lease({{call.bucket, "", true}}));
  XLFS_TRY(context.store.commit({.operations = {std::move(operation)}}));
  return {};
}

}  // namespace

Reply list_buckets(Context& context, Call&) {
  XmlWriter xml("ListAllMyBucketsResult");
  xml.open("Owner").add("ID", context.store.deployment_id().str()).add("DisplayName", "xlfs");
  xml.close().open("Buckets");
  for (const BucketInfo& bucket : XLFS_TRY(context.store.buckets())) {
    xml.open("Bucket").add("Name", bucket.name);
    xml.add("CreationDate", format_listing_time(bucket.created_at)).close();
  }
  return xml.response();
}

Reply make_bucket(Context& context, Call& call) {
  // A site is in every region, so any location constraint is met.
  if (!call.body.empty()) XLFS_TRY(parse_xml(call.body, "CreateBucketConfiguration"));
  XLFS_TRY(commit_one(context, call, MakeBucket{call.bucket, context.clock.now()}));
  http::Response response;
  response.headers.add("Location", "/" + call.bucket);
  return response;
}

Reply head_bucket(Context& context, Call& call) {
  XLFS_TRY(context.store.bucket(call.bucket));
  return http::Response{};
}

Reply remove_bucket(Context& context, Call& call) {
  const bool force = call.header("x-minio-force-delete") == "true";
  if (force) XLFS_TRY(check_no_object_lock(XLFS_TRY(context.store.bucket(call.bucket))));
  const bool has_peers = !context.store.peers().empty();
  if (force && has_peers) {
    // A peer removes only the versions that it is told of, so that its own new ones survive.
    XLFS_TRY(remove_versions(context.store, context.fence, call.bucket, Writer::kClient,
                             [](const ObjectVersion&) { return true; }));
  }
  XLFS_TRY(commit_one(context, call, RemoveBucket{call.bucket, force && !has_peers}));
  context.uploads.drop_bucket(call.bucket);
  return http::Response{.status = 204};
}

Reply get_location(Context& context, Call& call) {
  XLFS_TRY(context.store.bucket(call.bucket));
  return XmlWriter("LocationConstraint").response();
}

Reply get_versioning(Context& context, Call& call) {
  const Versioning state = XLFS_TRY(context.store.bucket(call.bucket)).versioning;
  XmlWriter xml("VersioningConfiguration");
  if (state != Versioning::kOff) {
    xml.add("Status", state == Versioning::kEnabled ? "Enabled" : "Suspended");
  }
  return xml.response();
}

Reply put_versioning(Context& context, Call& call) {
  const XmlElement wanted = XLFS_TRY(parse_xml(call.body, "VersioningConfiguration"));
  for (const XmlElement& option : wanted.children) {
    if (option.name != "Status" && option.text != "Disabled" && option.text != "false") {
      return not_implemented(concat("the versioning option ", option.name));
    }
  }
  const std::string_view status = wanted.text_of("Status");
  if (status != "Enabled" && status != "Suspended") {
    return api_error(ApiCode::kMalformedXml, "Status must be Enabled or Suspended");
  }
  if (status == "Suspended") {
    XLFS_TRY(check_no_object_lock(XLFS_TRY(context.store.bucket(call.bucket))));
    if (!context.store.peers().empty()) {
      return api_error(ApiCode::kInvalidBucketState,
                       "versioning cannot be suspended on a site that has a peer");
    }
  }
  const std::string document = XmlWriter("VersioningConfiguration").add("Status", status).finish();
  XLFS_TRY(commit_one(
      context, call,
      SetBucketSetting{
          call.bucket, std::string(kVersioningSetting), {document, context.clock.now()}}));
  return http::Response{};
}

Reply get_object_lock(Context& context, Call& call) {
  XLFS_TRY(check_no_object_lock(XLFS_TRY(context.store.bucket(call.bucket))));
  return api_error(ApiCode::kNoObjectLockConfiguration, "the bucket has no object lock");
}

}  // namespace xlfs::s3
