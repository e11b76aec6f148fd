#include "peersync/s3/routes.h"

#include "peersync/protocol/form_data.h"
#include "peersync/s3/header_checks.h"
#include "peersync/s3/request_fields.h"

namespace xlfs::s3 {

void add_routes(Gateway& gateway, Context& context) {
  using Target = Route::Target;
  enum class Body { kSmall, kStreamed, kChecksumsObject };
  const auto add = [&](const char* method, Target target, const char* selector,
                       std::string_view action, Reply (*handler)(Context&, Call&),
                       std::vector<std::string_view> parameters = {}, Body body = Body::kSmall) {
    const auto checked = [&context, handler](Call& call) -> Reply {
      XLFS_TRY(check_headers(call));
      if (handler != make_bucket) XLFS_TRY(check_not_removed(context, call));
      return handler(context, call);
    };
    gateway.add({.method = method,
                 .target = target,
                 .selector = selector,
                 .action = action,
                 .handler = checked,
                 .parameters = std::move(parameters),
                 .streams_body = body == Body::kStreamed,
                 .checksums_object = body == Body::kChecksumsObject});
  };
  constexpr Target kBucket = Target::kBucket;
  constexpr Target kObject = Target::kObject;

  for (const char* method : {"GET", "HEAD"}) {
    for (const auto& [name, probe] : {std::pair("live", &probe_live),
                                      {"ready", &probe_reads},
                                      {"cluster", &probe_writes},
                                      {"cluster/read", &probe_reads}}) {
      gateway.add({.method = method,
                   .selector = std::string("/minio/health/") + name,
                   .action = actions::kProbeHealth,
                   .handler = [&context, run = probe](Call& call) { return run(context, call); }});
    }
  }

  add("GET", Target::kService, "", actions::kHandlerDecides, list_buckets,
      {"prefix", "max-buckets", "continuation-token", "bucket-region"});

  add("GET", kBucket, "location", "s3:GetBucketLocation", get_location);
  add("GET", kBucket, "versioning", "s3:GetBucketVersioning", get_versioning);
  add("GET", kBucket, "policyStatus", "s3:GetBucketPolicyStatus", get_policy_status);
  add("GET", kBucket, "replication", "s3:GetReplicationConfiguration", get_replication);
  for (const char* method : {"PUT", "DELETE"}) {
    add(method, kBucket, "replication", "s3:PutReplicationConfiguration", change_replication);
  }
  add("GET", kBucket, "acl", "s3:GetBucketPolicy", get_acl);
  add("PUT", kBucket, "acl", "s3:PutBucketPolicy", put_acl);
  for (const char* setting : {"accelerate", "logging", "requestPayment", "website"}) {
    add("GET", kBucket, setting, "s3:GetBucketPolicy", get_fixed_setting);
  }
  add("GET", kBucket, "uploads", "s3:ListBucketMultipartUploads", list_uploads,
      {"prefix", "delimiter", "key-marker", "upload-id-marker", "max-uploads", "encoding-type"});
  add("GET", kBucket, "versions", "s3:ListBucketVersions", list_versions,
      {"prefix", "delimiter", "key-marker", "version-id-marker", "max-keys", "encoding-type",
       "metadata"});
  add("GET", kBucket, "", "s3:ListBucket", list_objects,
      {"list-type", "prefix", "delimiter", "marker", "start-after", "continuation-token",
       "max-keys", "encoding-type", "fetch-owner", "metadata"});
  add("HEAD", kBucket, "", "s3:ListBucket", head_bucket);
  add("PUT", kBucket, "versioning", "s3:PutBucketVersioning", put_versioning);
  add("PUT", kBucket, "", "s3:CreateBucket", make_bucket);
  add("POST", kBucket, "delete", actions::kHandlerDecides, delete_objects);
  gateway.add({.method = "POST",
               .target = kBucket,
               .action = actions::kHandlerDecides,
               .handler = [&context](Call& call) { return post_object(context, call); },
               .checks_own_caller = true,
               .content_type = kFormDataType});
  add("DELETE", kBucket, "", "s3:DeleteBucket", remove_bucket);

  add("GET", kObject, "uploadId", "s3:ListMultipartUploadParts", list_parts,
      {"max-parts", "part-number-marker"});
  add("GET", kObject, "tagging", "s3:GetObjectTagging", get_tags, {"versionId"});
  add("PUT", kObject, "tagging", actions::kHandlerDecides, put_tags, {"versionId"});
  add("DELETE", kObject, "tagging", "s3:DeleteObjectTagging", delete_tags, {"versionId"});
  add("GET", kObject, "retention", "s3:GetObjectRetention", get_retention, {"versionId"});
  add("PUT", kObject, "retention", actions::kHandlerDecides, put_retention, {"versionId"});
  add("GET", kObject, "legal-hold", "s3:GetObjectLegalHold", get_legal_hold, {"versionId"});
  add("PUT", kObject, "legal-hold", actions::kHandlerDecides, put_legal_hold, {"versionId"});
  add("GET", kObject, "acl", "s3:GetObject", get_acl, {"versionId"});
  add("PUT", kObject, "acl", "s3:PutObject", put_acl, {"versionId"});
  add("GET", kObject, "attributes", "s3:GetObjectAttributes", get_attributes, {"versionId"});
  for (const char* method : {"GET", "HEAD"}) {
    add(method, kObject, "", "s3:GetObject", get_object,
        {"versionId", "partNumber", "response-cache-control", "response-content-disposition",
         "response-content-encoding", "response-content-language", "response-content-type",
         "response-expires"});
  }
  add("PUT", kObject, "uploadId", "s3:PutObject", upload_part, {"partNumber"}, Body::kStreamed);
  add("PUT", kObject, "", "s3:PutObject", put_object, {"versionId"}, Body::kStreamed);
  add("POST", kObject, "uploads", "s3:PutObject", begin_upload, {"versionId"},
      Body::kChecksumsObject);
  add("POST", kObject, "uploadId", "s3:PutObject", complete_upload, {}, Body::kChecksumsObject);
  add("DELETE", kObject, "uploadId", "s3:AbortMultipartUpload", abort_upload);
  add("DELETE", kObject, "", "s3:DeleteObject", delete_object, {"versionId"});
}

}  // namespace xlfs::s3
