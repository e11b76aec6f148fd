#include "peersync/s3/header_checks.h"

#include <algorithm>
#include <array>
#include <set>

#include "engine/meta/object_lock.h"
#include "peersync/s3/encryption.h"
#include "peersync/s3/request_fields.h"

namespace xlfs::s3 {
namespace {

constexpr ApiCode kInvalidStorageClass{"InvalidStorageClass"};

// Whether the call makes a version, or begins an upload that will.
bool describes_version(const Call& call) {
  const http::Query& query = call.request.query;
  if (call.key.empty()) return false;
  if (call.request.method == "POST") return !query.contains("uploadId");
  return call.request.method == "PUT" && !query.contains("uploadId") && !query.contains("acl") &&
         !query.contains("tagging") && !query.contains("retention") &&
         !query.contains("legal-hold");
}

bool deletes_object(const Call& call) {
  const http::Request& request = call.request;
  return request.method == "DELETE" && !call.key.empty() && !request.query.contains("uploadId") &&
         !request.query.contains("tagging");
}

bool reads_object(const Call& call) {
  const auto asks_for = [&call](const char* name) { return call.request.query.contains(name); };
  return !call.key.empty() && (call.request.method == "GET" || call.request.method == "HEAD") &&
         std::ranges::none_of(std::array{"acl", "tagging", "retention", "legal-hold"}, asks_for);
}

bool takes_etag_conditions(const Call& call, std::string_view name) {
  const http::Request& request = call.request;
  if (request.method == "POST") return request.query.contains("uploadId");
  if (request.method == "PUT") return describes_version(call);
  return name == "if-match" && deletes_object(call);
}

bool is_honoured(const Call& call, std::string_view name, std::string_view value) {
  static const std::set<std::string_view> kAlways = {"x-amz-api-version",
                                                     "x-amz-bypass-governance-retention",
                                                     "x-amz-checksum-algorithm",
                                                     "x-amz-checksum-mode",
                                                     "x-amz-checksum-type",
                                                     "x-amz-content-sha256",
                                                     "x-amz-date",
                                                     "x-amz-decoded-content-length",
                                                     "x-amz-max-parts",
                                                     "x-amz-metadata-directive",
                                                     "x-amz-mp-object-size",
                                                     "x-amz-object-attributes",
                                                     "x-amz-part-number-marker",
                                                     "x-amz-sdk-checksum-algorithm",
                                                     "x-amz-security-token",
                                                     "x-amz-storage-class",
                                                     "x-amz-tagging-directive",
                                                     "x-amz-te",
                                                     "x-amz-trailer",
                                                     "x-amz-user-agent",
                                                     "x-minio-check-replication-ready",
                                                     "x-minio-source-proxy-request",
                                                     "x-xlfs-term",
                                                     "x-xlfs-writing-term"};
  if (name == "x-amz-meta-snowball-auto-extract") return false;
  if (kAlways.contains(name) || name.starts_with("x-amz-meta-") || Checksum::kind_of_header(name)) {
    return true;
  }
  if (name == kContinues) return describes_version(call);
  if (name == kPatchedSize)
    return describes_version(call) && call.request.method == "PUT" &&
           !call.request.headers.has(kCopySource) && !is_replication(call);
  if (name == "x-amz-copy-source-range") return call.request.query.contains("uploadId");
  if (is_customer_header(name, kSourceCustomerHeaders))
    return call.request.headers.has(kCopySource);
  if (name.starts_with("x-amz-copy-source")) return name.find("encryption") == std::string::npos;
  if (name == "x-amz-if-match-size" || name == "x-amz-if-match-last-modified-time")
    return deletes_object(call);
  if (name == "x-amz-acl") return value == "private" || value == "bucket-owner-full-control";
  if (name == "x-amz-object-ownership") return value == "BucketOwnerEnforced";
  if (name == "x-amz-bucket-object-lock-enabled") return call.key.empty();
  if (name == "x-minio-force-delete") return call.key.empty() || value == "false";
  // minio-go repeats an upload's headers when it copies a part, and when it completes the upload.
  const bool writes_object = describes_version(call) || call.request.query.contains("uploadId");
  if (is_customer_header(name, kCustomerHeaders)) return writes_object || reads_object(call);
  // A bucket key only saves calls to a key server, and a site makes none.
  if (name == "x-amz-tagging" || is_lock_key(name) || name == kEncryptionHeader ||
      name == kKmsKeyHeader || name == kKmsContextHeader ||
      name == "x-amz-server-side-encryption-bucket-key-enabled") {
    return writes_object;
  }
  if (name == "x-amz-replication-status" || name.starts_with("x-minio-source-") ||
      name == "x-minio-replication-actual-object-size" || is_replica_seal_header(name)) {
    return is_replication(call);
  }
  return false;
}

}  // namespace

Result<void> check_headers(const Call& call) {
  if (is_replication(call)) XLFS_TRY(call.authorize(actions::kReplicate));
  const bool writes_nothing = call.request.method == "GET" || call.request.method == "HEAD";
  for (const auto& [header, value] : call.request.headers) {
    const std::string name = to_lower(header);
    const bool is_extension = is_extension_header(name);
    const bool is_etag_condition = name == "if-match" || name == "if-none-match";
    const bool limits_write = is_etag_condition
                                  ? !takes_etag_conditions(call, name)
                                  : name.starts_with("if-") || name == "content-range";
    if ((is_extension && !is_honoured(call, name, value)) || (!writes_nothing && limits_write)) {
      return not_implemented("the header ", name, " here");
    }
  }
  const std::string_view storage_class = call.header(kStorageClass);
  if (!storage_class.empty() && storage_class != "STANDARD" && !is_replication(call)) {
    return api_error(kInvalidStorageClass, "the only storage class is STANDARD");
  }
  return {};
}

}  // namespace xlfs::s3
