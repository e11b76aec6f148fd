#include "engine/api/bucket_settings.h"
#include "engine/meta/bucket_metadata.h"
#include "peersync/protocol/xml.h"
#include "peersync/replication/wire/bucket_removal.h"
#include "peersync/s3/writes.h"

namespace xlfs::s3 {
namespace {

Reply commit_one(Context& context, const Call& call, Operation operation, http::Response response) {
  auto lease = XLFS_TRY(context.fence.lease({{call.bucket, "", true}}));
  const BatchId batch = XLFS_TRY(commit_for(context, call, {std::move(operation)}, "")).id;
  lease.reset();
  return confirmed(context, call, batch, {}, std::move(response));
}

// A caller who may not list all buckets sees those that it may look into.
Result<std::vector<BucketInfo>> visible_buckets(Context& context, const Call& call) {
  std::vector<BucketInfo> buckets = XLFS_TRY(context.store.buckets());
  std::erase_if(buckets, [](const BucketInfo& bucket) { return bucket.is_removed; });
  const auto allowed = call.authorize("s3:ListAllMyBuckets");
  if (allowed) return buckets;
  std::erase_if(buckets, [&call](const BucketInfo& bucket) {
    return !call.may("s3:ListBucket", bucket.name) &&
           !call.may("s3:GetBucketLocation", bucket.name);
  });
  if (buckets.empty() || call.caller.kind == Caller::Kind::kAnonymous) return allowed.error();
  return buckets;
}

constexpr size_t kMaxExcludedPrefixes = 10;

std::string format_versioning(std::string_view status, const VersioningExclusions& exclusions) {
  XmlWriter xml("VersioningConfiguration");
  if (!status.empty()) xml.add("Status", status);
  for (const std::string& prefix : exclusions.prefixes)
    xml.open("ExcludedPrefixes").add("Prefix", prefix).close();
  if (exclusions.folders) xml.flag("ExcludeFolders", true);
  return xml.finish();
}

Result<VersioningExclusions> exclusions_in(const XmlElement& wanted) {
  VersioningExclusions exclusions;
  for (const XmlElement& option : wanted.children) {
    if (option.name == "ExcludedPrefixes") {
      const std::string_view prefix = option.text_of("Prefix");
      if (option.children.size() != 1 || trim(prefix).empty() || printable(prefix) != prefix)
        return api_error(ApiCode::kMalformedXml, "each ExcludedPrefixes needs one Prefix");
      exclusions.prefixes.emplace_back(prefix);
    } else if (option.name == "ExcludeFolders" && option.text == "true") {
      exclusions.folders = true;
    } else if (option.name != "Status" && option.text != "Disabled" && option.text != "false") {
      return not_implemented("the versioning option ", option.name);
    }
  }
  if (exclusions.prefixes.size() > kMaxExcludedPrefixes)
    return invalid("a bucket may exclude at most 10 prefixes from versioning");
  return exclusions;
}

}  // namespace

Reply list_buckets(Context& context, Call& call) {
  std::vector<BucketInfo> buckets = XLFS_TRY(visible_buckets(context, call));
  std::erase_if(buckets, [&call](const BucketInfo& bucket) {
    return !bucket.name.starts_with(call.parameter("prefix")) ||
           bucket.name <= call.parameter("continuation-token");
  });
  XmlWriter xml("ListAllMyBucketsResult");
  if (!call.parameter("max-buckets").empty()) {
    const size_t size = std::max<size_t>(XLFS_TRY(page_size(call, "max-buckets")), 1);
    if (buckets.size() > size) {
      buckets.resize(size);
      xml.add("ContinuationToken", buckets.back().name);
    }
  }
  xml.open("Owner").add("ID", context.store.deployment_id().str()).add("DisplayName", "xlfs");
  xml.close().open("Buckets");
  for (const BucketInfo& bucket : buckets) {
    xml.open("Bucket").add("Name", bucket.name);
    xml.add("CreationDate", format_listing_time(bucket.created_at)).close();
  }
  return xml.response();
}

Reply make_bucket(Context& context, Call& call) {
  if (!call.body.empty()) {
    const XmlElement wanted = XLFS_TRY(parse_xml(call.body, "CreateBucketConfiguration"));
    for (const XmlElement& option : wanted.children) {
      // A site is in every region, so any location constraint is met.
      if (option.name == "LocationConstraint") continue;
      return not_implemented("a new bucket's ", option.name);
    }
  }
  const std::string lock = to_lower(call.header("x-amz-bucket-object-lock-enabled"));
  if (!lock.empty() && lock != "true" && lock != "false") {
    return api_error(ApiCode::kInvalidRequest, "x-amz-bucket-object-lock-enabled is true or false");
  }
  if (lock == "true") {
    XLFS_TRY(call.authorize("s3:PutBucketObjectLockConfiguration", call.bucket));
    XLFS_TRY(call.authorize("s3:PutBucketVersioning", call.bucket));
  }
  http::Response response;
  response.headers.add("Location", "/" + call.bucket);
  return commit_one(context, call, MakeBucket{call.bucket, context.clock.now(), lock == "true"},
                    std::move(response));
}

Reply head_bucket(Context& context, Call& call) {
  XLFS_TRY(context.store.bucket(call.bucket));
  return http::Response{};
}

Reply remove_bucket(Context& context, Call& call) {
  const bool force = call.header("x-minio-force-delete") == "true";
  if (force) XLFS_TRY(call.authorize("s3:ForceDeleteBucket", call.bucket));
  if (force && XLFS_TRY(context.store.bucket(call.bucket)).object_lock) {
    return api_error(ApiCode::kMethodNotAllowed,
                     "a bucket with object lock cannot be removed by force; empty it first");
  }
  const bool goes_one_by_one =
      !context.store.peers().empty() ||
      snapshot_with_bucket(context.store.snapshots(), call.bucket) != nullptr;
  if (force && goes_one_by_one) {
    // If a guard refuses the removal, as of a warehouse, that must come before emptying the bucket.
    const Operation removal = RemoveBucket{call.bucket};
    XLFS_TRY(context.store.check_write({.bucket = call.bucket, .operation = &removal}));
    // Remove each version, since a peer removes only those it is told of, and keeps its new ones,
    // and since a snapshot keeps some.
    XLFS_TRY(remove_versions(context.store, context.fence, call.bucket, Writer::kClient,
                             context.clock.now(), [](const ObjectVersion&) { return true; }));
  }
  return commit_one(context, call, RemoveBucket{call.bucket, force && !goes_one_by_one},
                    {.status = 204});
}

Reply get_location(Context& context, Call& call) {
  XLFS_TRY(context.store.bucket(call.bucket));
  return XmlWriter("LocationConstraint").response();
}

Reply get_versioning(Context& context, Call& call) {
  const BucketInfo bucket = XLFS_TRY(context.store.bucket(call.bucket));
  const char* const status = bucket.versioning == Versioning::kEnabled     ? "Enabled"
                             : bucket.versioning == Versioning::kSuspended ? "Suspended"
                                                                           : "";
  return xml_response(format_versioning(
      status, VersioningExclusions::parse(bucket.document(settings::kVersioning))));
}

Reply put_versioning(Context& context, Call& call) {
  const XmlElement wanted = XLFS_TRY(parse_xml(call.body, "VersioningConfiguration"));
  const VersioningExclusions exclusions = XLFS_TRY(exclusions_in(wanted));
  const std::string_view status = wanted.text_of("Status");
  if (status != "Enabled" && status != "Suspended") {
    return api_error(ApiCode::kMalformedXml, "Status must be Enabled or Suspended");
  }
  const bool excludes = !exclusions.prefixes.empty();
  if (status == "Suspended" && excludes)
    return invalid("prefixes can be excluded only while versioning is enabled");
  const auto refuse = [excludes](std::string_view where) {
    return api_error(
        ApiCode::kInvalidBucketState,
        excludes ? "no prefix can be excluded from versioning " : "versioning cannot be suspended ",
        where);
  };
  if (status == "Suspended" || excludes) {
    if (XLFS_TRY(context.store.bucket(call.bucket)).object_lock)
      return refuse("in a bucket with object lock");
    if (!context.store.peers().empty()) return refuse("on a site that has a peer");
  }
  if (excludes && snapshot_with_bucket(context.store.snapshots(), call.bucket) != nullptr)
    return refuse("in a bucket that a snapshot has");
  const SetBucketSetting setting{call.bucket,
                                 std::string(settings::kVersioning),
                                 {format_versioning(status, exclusions), context.clock.now()}};
  return commit_one(context, call, setting, {});
}

}  // namespace xlfs::s3
