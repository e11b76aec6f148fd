#include "peersync/s3/routes.h"

#include "peersync/s3/request_fields.h"

namespace xlfs::s3 {

void add_routes(Gateway& gateway, Context& context) {
  using Target = Route::Target;
  enum class Body { kSmall, kStreamed, kListsParts };
  const auto add = [&](const char* method, Target target, const char* selector,
                       std::string_view action, Reply (*handler)(Context&, Call&),
                       std::vector<std::string_view> parameters = {}, Body body = Body::kSmall) {
    const auto checked = [&context, handler](Call& call) -> Reply {
      XLFS_TRY(check_headers(call));
      return handler(context, call);
    };
    gateway.add({.method = method,
                 .target = target,
                 .selector = selector,
                 .action = action,
                 .handler = checked,
                 .parameters = std::move(parameters),
                 .streams_body = body == Body::kStreamed,
                 .checksums_object = body == Body::kListsParts});
  };
  constexpr Target kBucket = Target::kBucket;
  constexpr Target kObject = Target::kObject;

  add("GET", Target::kService, "", "s3:ListAllMyBuckets", list_buckets);

  add("GET", kBucket, "location", "s3:GetBucketLocation", get_location);
  add("GET", kBucket, "versioning", "s3:GetBucketVersioning", get_versioning);
  add("GET", kBucket, "object-lock", "s3:GetBucketObjectLockConfiguration", get_object_lock);
  add("GET", kBucket, "uploads", "s3:ListBucketMultipartUploads", list_uploads,
      {"prefix", "delimiter", "key-marker", "upload-id-marker", "max-uploads", "encoding-type"});
  // "metadata" asks MinIO for extra fields. Its clients expect other servers to leave them out.
  add("GET", kBucket, "versions", "s3:ListBucketVersions", list_versions,
      {"prefix", "delimiter", "key-marker", "version-id-marker", "max-keys", "encoding-type",
       "metadata"});
  add("GET", kBucket, "", "s3:ListBucket", list_objects,
      {"list-type", "prefix", "delimiter", "marker", "start-after", "continuation-token",
       "max-keys", "encoding-type", "fetch-owner", "metadata"});
  add("HEAD", kBucket, "", "s3:ListBucket", head_bucket);
  add("PUT", kBucket, "versioning", "s3:PutBucketVersioning", put_versioning);
  add("PUT", kBucket, "", "s3:CreateBucket", make_bucket);
  add("POST", kBucket, "delete", "s3:DeleteObject", delete_objects);
  add("DELETE", kBucket, "", "s3:DeleteBucket", remove_bucket);

  add("GET", kObject, "uploadId", "s3:ListMultipartUploadParts", list_parts,
      {"max-parts", "part-number-marker"});
  add("GET", kObject, "tagging", "s3:GetObjectTagging", get_tags, {"versionId"});
  for (const char* method : {"GET", "HEAD"}) {
    add(method, kObject, "", "s3:GetObject", get_object,
        {"versionId", "partNumber", "response-cache-control", "response-content-disposition",
         "response-content-encoding", "response-content-language", "response-content-type",
         "response-expires"});
  }
  add("PUT", kObject, "uploadId", "s3:PutObject", upload_part, {"partNumber"}, Body::kStreamed);
  add("PUT", kObject, "", "s3:PutObject", put_object, {"versionId"}, Body::kStreamed);
  add("POST", kObject, "uploads", "s3:PutObject", begin_upload, {"versionId"}, Body::kListsParts);
  add("POST", kObject, "uploadId", "s3:PutObject", complete_upload, {}, Body::kListsParts);
  add("DELETE", kObject, "uploadId", "s3:AbortMultipartUpload", abort_upload);
  add("DELETE", kObject, "", "s3:DeleteObject", delete_object, {"versionId"});
}

}  // namespace xlfs::s3
