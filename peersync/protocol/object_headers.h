#pragma once

#include "engine/api/object.h"
#include "peersync/http/message.h"

// How a version's identity and metadata look in S3, for the server and for calls to MinIO.
namespace xlfs::s3 {

constexpr std::string_view kStorageClass = "x-amz-storage-class";
constexpr std::string_view kVersionIdHeader = "x-amz-version-id";
constexpr std::string_view kEncryptionHeader = "x-amz-server-side-encryption";
constexpr std::string_view kCopySource = "X-Amz-Copy-Source";
constexpr std::string_view kMetadataDirective = "X-Amz-Metadata-Directive";
constexpr std::string_view kTaggingDirective = "X-Amz-Tagging-Directive";
// Sent by a remote mount: the key of the file that a write changes or renames. Others ignore it.
constexpr std::string_view kContinues = "x-xlfs-continues";
// Sent by a remote mount: the body of this PUT is the pack of a patch to the current object, and
// this is the size of the result. The name is one that a site without patches refuses.
constexpr std::string_view kPatchedSize = "x-minio-xlfs-patched-size";
constexpr uint64_t kMaxPatchBodyBytes = 16 * kMiB;
// Each run of its table takes memory whenever the object is open. A run has at most ten bytes.
constexpr uint64_t kMaxPatchTableBytes = kMiB;
constexpr size_t kMaxPatchRuns = 100'000;

// Where a remote mount keeps a file's extended attributes, in base64.
constexpr std::string_view kRemoteXattrs = "X-Amz-Meta-Xlfs-Xattrs";

// MinIO's replication headers.
constexpr std::string_view kReplicationRequest = "X-Minio-Source-Replication-Request";
constexpr std::string_view kSourceEtag = "X-Minio-Source-Etag";
constexpr std::string_view kSourceMtime = "X-Minio-Source-Mtime";
constexpr std::string_view kSourceDeleteMarker = "X-Minio-Source-Deletemarker";
constexpr std::string_view kCheckReady = "X-Minio-Check-Replication-Ready";
constexpr std::string_view kReady = "X-Minio-Replication-Ready";
// A site never proxies a request that has this header, whatever its value.
constexpr std::string_view kProxyRequest = "X-Minio-Source-Proxy-Request";

// Whether a header, named in lower case, is one by which S3, MinIO or xlfs extends HTTP. Such a
// header must be signed, and is refused unless the call understands it.
inline bool is_extension_header(std::string_view name) {
  return name.starts_with("x-amz-") || name.starts_with("x-minio-") || name.starts_with("x-xlfs-");
}

// The name of a header with each word capitalised, which is how MinIO stores it and Go finds it.
std::string capitalised(std::string name);

// "null" for the nil id.
std::string format_version_id(const VersionId& id);
Result<VersionId> parse_version_id(std::string_view text);

std::string quoted_etag(const Metadata& user);
std::string_view unquoted(std::string_view etag);
std::string_view storage_class_of(const Metadata& user);
// Formats the time to the millisecond, as listings do.
std::string format_listing_time(Timestamp time);

// Whether a key of the user metadata is one that clients set and read as a header of that name.
bool is_client_field(std::string_view key);
// The client fields among a request's headers, under the names that MinIO stores.
Metadata client_fields(const http::Headers& headers);

}  // namespace xlfs::s3
