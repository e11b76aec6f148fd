#include "peersync/site/site_routes.h"

#include "engine/base/text.h"
#include "engine/base/time_format.h"
#include "engine/meta/replication_marks.h"
#include "peersync/api/api_error.h"
#include "peersync/auth/sealed_body.h"
#include "peersync/replication/bucket_removal.h"

namespace xlfs {
namespace {

using Reply = Result<http::Response>;

Result<std::string> unsealed_body(const Call& call) {
  return open_sealed_body(call.caller.credentials.secret_key, call.body);
}

Reply server_info(const SiteContext& site, const Call&) {
  return json_response(format_server_info(site.store.deployment_id()));
}

Reply group_info(const SiteContext& site, const Call&) {
  return json_response(format_group_info(site.membership.group(), site.store.deployment_id()));
}

Reply add_sites(const SiteContext& site, const Call& call) {
  if (call.parameter("replicateILMExpiry") == "true") return not_implemented("lifecycle rules");
  XLFS_TRY(join_sites(site, XLFS_TRY(parse_candidates(XLFS_TRY(unsealed_body(call))))));
  return json_response(R"({"success":true,"status":"The sites now replicate to each other."})");
}

Reply metainfo(const SiteContext& site, const Call& call) {
  std::vector<BucketInfo> buckets;
  if (call.parameter("entity") == "bucket") {
    auto bucket = check_bucket_name(call.parameter("entityvalue"))
                      ? site.store.bucket(call.parameter("entityvalue"))
                      : Error{ErrorCode::kNoSuchBucket, "no bucket has that name"};
    if (!bucket.is(ErrorCode::kNoSuchBucket)) buckets.push_back(XLFS_TRY(bucket));
  } else if (call.parameter("buckets") == "true") {
    buckets = XLFS_TRY(site.store.buckets());
  }
  return json_response(
      format_metainfo(site.membership.group(), site.store.deployment_id(), buckets));
}

// No LDAP and no OpenID.
Reply identity_providers(const SiteContext&, const Call&) {
  return json_response("{}");
}

Reply accept_join(const SiteContext& site, const Call& call) {
  XLFS_TRY(site.membership.accept(XLFS_TRY(parse_invitation(XLFS_TRY(unsealed_body(call))))));
  return http::Response{};
}

Reply accept_departure(const SiteContext& site, const Call& call) {
  XLFS_TRY(site.membership.depart(XLFS_TRY(parse_departure(call.body))));
  return http::Response{};
}

Result<void> commit_on_bucket(const SiteContext& site, const std::string& bucket,
                              Operation operation) {
  const auto lease = XLFS_TRY(site.fence.lease({{bucket, "", true}}));
  XLFS_TRY(site.store.commit({Writer::kPeer, {std::move(operation)}}));
  return {};
}

Result<void> make_bucket(const SiteContext& site, const std::string& bucket, const Call& call) {
  if (call.parameter("lockEnabled") == "true") return not_implemented("object lock");
  if (site.store.bucket(bucket)) return {};
  const Timestamp created_at =
      parse_rfc3339(call.parameter("createdAt")).value_or(site.clock.now());
  auto made = commit_on_bucket(site, bucket, MakeBucket{bucket, created_at});
  return made.is(ErrorCode::kExists) ? Result<void>() : made;
}

// MinIO forces a removal that this site missed. Only what MinIO had is destroyed; a version that it
// is still owed keeps the bucket, and brings it back there.
Result<void> force_out_bucket(const SiteContext& site, const std::string& bucket) {
  XLFS_TRY(check_no_object_lock(XLFS_TRY(site.store.bucket(bucket))));
  const std::vector<Uuid> peers = site.store.peers();
  const auto was_shared = [&](const ObjectVersion& version) {
    if (marks::is_owed(version, peers, bucket)) return false;
    const auto terms = marks::parse_terms(value_of(version.system, marks::kReplicationStatus));
    return marks::is_replica(version) || marks::overall_status(terms) == marks::kCompleted;
  };
  XLFS_TRY(remove_versions(site.store, site.fence, bucket, Writer::kPeer, was_shared));
  return commit_on_bucket(site, bucket, RemoveBucket{bucket});
}

Reply bucket_operation(const SiteContext& site, const Call& call) {
  const std::string bucket(call.parameter("bucket"));
  const std::string_view operation = call.parameter("operation");
  XLFS_TRY(check_bucket_name(bucket));
  if (site.store.peers().empty()) return Error{ErrorCode::kAccessDenied, "this site has no peer"};
  if (operation == "make-with-versioning") {
    XLFS_TRY(make_bucket(site, bucket, call));
  } else if (operation == "configure-replication") {
    // Every bucket replicates to every peer, so there is only its existence to confirm.
    XLFS_TRY(site.store.bucket(bucket));
  } else if (operation == "delete-bucket" || operation == "force-delete-bucket") {
    const auto removed = operation == "delete-bucket"
                             ? commit_on_bucket(site, bucket, RemoveBucket{bucket})
                             : force_out_bucket(site, bucket);
    if (!removed && !removed.is(ErrorCode::kNoSuchBucket)) return removed.error();
  } else if (operation != "purge-deleted-bucket") {  // xlfs keeps no record of a removed bucket.
    return not_implemented(concat("the bucket operation ", operation));
  }
  return http::Response{};
}

Reply bucket_setting(const SiteContext&, const Call& call) {
  XLFS_TRY(check_bucket_setting(call.body));
  return http::Response{};
}

Reply identity_item(const SiteContext&, const Call& call) {
  XLFS_TRY(check_identity_item(call.body));
  return http::Response{};
}

Reply healthy(const SiteContext&, const Call&) {
  return http::Response{};
}

}  // namespace

void add_site_routes(Gateway& gateway, const SiteContext& site) {
  const auto add = [&](const char* method, std::string_view prefix, const char* name,
                       std::string_view action, Reply (*handler)(const SiteContext&, const Call&)) {
    gateway.add({.method = method,
                 .selector = concat(prefix, name),
                 .action = action,
                 .handler = [&site, handler](Call& call) { return handler(site, call); }});
  };
  for (const char* method : {"GET", "HEAD"}) {
    add(method, "/minio/health/", "live", actions::kProbeHealth, healthy);
    add(method, "/minio/health/", "ready", actions::kProbeHealth, healthy);
  }
  add("GET", kAdminPrefix, "info", actions::kServerInfo, server_info);
  add("PUT", kSitePrefix, "add", actions::kAddSites, add_sites);
  add("GET", kSitePrefix, "info", actions::kSiteInfo, group_info);
  add("GET", kSitePrefix, "metainfo", actions::kSiteInfo, metainfo);
  add("GET", kSitePrefix, "peer/idp-settings", actions::kSiteInfo, identity_providers);
  add("PUT", kSitePrefix, "peer/join", actions::kSiteOperation, accept_join);
  add("PUT", kSitePrefix, "peer/remove", actions::kSiteOperation, accept_departure);
  add("PUT", kSitePrefix, "peer/bucket-ops", actions::kSiteOperation, bucket_operation);
  add("PUT", kSitePrefix, "peer/bucket-meta", actions::kSiteOperation, bucket_setting);
  add("PUT", kSitePrefix, "peer/iam-item", actions::kSiteOperation, identity_item);
}

}  // namespace xlfs
