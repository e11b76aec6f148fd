#include "peersync/s3/writes.h"

#include "engine/base/text.h"
#include "engine/base/time_format.h"
#include "engine/metadata_keys.h"
#include "peersync/api/xml.h"
#include "peersync/auth/crypto.h"
#include "peersync/s3/part_streams.h"

namespace xlfs::s3 {
namespace {

constexpr uint64_t kMaxUploadBytes = 5 * kGiB;
constexpr uint64_t kMaxHeldBytes = 256 * kKiB;
// A long PUT is stored in parts, so that a later change through the mount rewrites only one.
constexpr uint64_t kStoredPartBytes = 16 * kMiB;

Result<std::vector<PartPtr>> store_body(ObjectStore& store, Payload& body, uint64_t size_bytes) {
  std::vector<PartPtr> parts;
  if (size_bytes <= kMaxHeldBytes) {
    std::string bytes = XLFS_TRY(body.read_all(size_bytes));
    if (!bytes.empty()) parts.push_back(store.hold(std::move(bytes)));
    return parts;
  }
  for (uint64_t offset = 0; offset < size_bytes; offset += kStoredPartBytes) {
    const StageOptions options{.like = parts.empty() ? nullptr : parts.front()};
    parts.push_back(XLFS_TRY(
        stage_part(store, body, std::min(kStoredPartBytes, size_bytes - offset), options)));
  }
  XLFS_TRY(expect_end(body));
  return parts;
}

Result<void> check_write_conditions(std::string_view match, std::string_view no_match,
                                    const ObjectVersion* current) {
  const bool exists = current != nullptr && !current->delete_marker;
  if (!match.empty() && !exists) return Error{ErrorCode::kNotFound, "there is no such key"};
  if ((!match.empty() && !etag_matches(match, *current)) ||
      (!no_match.empty() && exists && etag_matches(no_match, *current))) {
    return Error{ErrorCode::kPreconditionFailed, "the key is not in the state that was asked for"};
  }
  return {};
}

void carry(const Metadata& from, std::string_view key, Metadata& to) {
  if (const auto found = from.find(key); found != from.end()) to.insert(*found);
}

http::Response copy_result(const Call& call, const Metadata& user, const VersionId& id,
                           Timestamp stamp) {
  XmlWriter xml("CopyObjectResult");
  xml.add("LastModified", format_listing_time(stamp)).add("ETag", quoted_etag(user));
  http::Response response = xml.response();
  describe_write(call, id, response.headers);
  return response;
}

// MinIO delivers a change to a version's tags as a copy of the version onto itself.
Reply update_replica(Context& context, const Call& call, const ObjectVersion& version) {
  const auto edit = [tags = std::string(call.header(kTagsKey))](ObjectVersion& edited) {
    edited.user.erase(std::string(kTagsKey));
    if (!tags.empty()) edited.user.emplace(kTagsKey, tags);
  };
  XLFS_TRY(context.store.commit(
      {Writer::kPeer, {UpdateVersion{call.bucket, call.key, version.id, edit}}}));
  return copy_result(call, version.user, version.id, version.stamp);
}

Reply copy_object(Context& context, Call& call) {
  XLFS_TRY(expect_end(call.payload));
  const auto replica = XLFS_TRY(replica_id(call));
  const auto source = XLFS_TRY(open_copy_source(context, call));
  const ObjectVersion& original = source->version;
  const bool onto_itself = source->bucket == call.bucket && source->key == call.key;
  const std::string_view directive = call.header(kMetadataDirective);
  const bool replace = directive == "REPLACE";
  if (!replace && !directive.empty() && directive != "COPY") {
    return Error{ErrorCode::kInvalidArgument, "the metadata directive must be COPY or REPLACE"};
  }
  if (onto_itself && !replace && replica == original.id) {
    return update_replica(context, call, original);
  }
  if (onto_itself && !replace && call.header(kCopySource).find('?') == std::string_view::npos) {
    return api_error(ApiCode::kInvalidRequest, "a copy onto itself must replace the metadata");
  }

  PutVersion put{.same_bytes_as = source};
  if (replace) put.user = XLFS_TRY(new_metadata(call));
  for (const auto& field : original.user) {
    if (!replace && is_client_field(field.first)) put.user.insert(field);
  }
  carry(original.user, keys::kEtag, put.user);
  if (call.header("x-amz-tagging-directive") != "REPLACE") carry(original.user, kTagsKey, put.user);
  if (!replace || onto_itself) {
    carry(original.system, keys::kXattrs, put.system);
    carry(original.system, keys::kDevice, put.system);
  }
  if (source->bucket == call.bucket && !onto_itself) {
    put.system.emplace(keys::kSource, concat(format_version_id(original.id), ' ', source->key));
  }
  const Change stored = XLFS_TRY(commit_version(context, call, put, replica));
  http::Response response = copy_result(call, put.user, stored.version, stored.stamp);
  if (!original.id.is_nil())
    response.headers.add("x-amz-copy-source-version-id", original.id.str());
  return response;
}

}  // namespace

Result<uint64_t> upload_size(Context& context, const Call& call) {
  const auto size_bytes = call.payload.size_bytes();
  if (!size_bytes) return api_error(ApiCode::kMissingContentLength, "state the body's length");
  // A peer sends a version as it was made, and MinIO takes longer ones than S3.
  if (*size_bytes > (is_replication(call) ? kMaxObjectBytes : kMaxUploadBytes)) {
    return Error{ErrorCode::kTooLarge, "one request may carry 5 GiB; use a multipart upload"};
  }
  XLFS_TRY(context.store.bucket(call.bucket));
  XLFS_TRY(context.store.check_room(*size_bytes, 1));
  return *size_bytes;
}

Result<std::optional<VersionId>> replica_id(const Call& call) {
  const auto id = XLFS_TRY(version_parameter(call));
  if (is_replication(call)) {
    return std::optional(call.key.ends_with('/') ? VersionId{} : id.value_or(VersionId{}));
  }
  if (id) return Error{ErrorCode::kInvalidArgument, "a write cannot choose its version id"};
  return id;
}

Result<Timestamp> replica_stamp(const Call& call) {
  const auto stamp = parse_rfc3339(call.header(kSourceMtime));
  if (stamp && unix_ns(*stamp) > 0) return *stamp;
  return Error{ErrorCode::kInvalidArgument, concat("a replica needs a valid ", kSourceMtime)};
}

Result<Change> commit_version(Context& context, const Call& call, PutVersion& put,
                              std::optional<VersionId> replica) {
  put.bucket = call.bucket;
  put.key = call.key;
  if (replica) {
    put.replica = {*replica, XLFS_TRY(replica_stamp(call))};
    const std::string_view etag = unquoted(call.header(kSourceEtag));
    if (!etag.empty()) put.user[std::string(keys::kEtag)] = etag;
  }
  const std::string_view match = call.header("if-match");
  const std::string_view no_match = call.header("if-none-match");
  if (!match.empty() || !no_match.empty()) {
    put.precondition = [match, no_match](const ObjectVersion* current) {
      return check_write_conditions(match, no_match, current);
    };
  }
  const auto lease = XLFS_TRY(context.fence.lease({{call.bucket, call.key}}));
  // Without this, overwriting a file whose key is a hash would lose its name on the mount.
  if (const auto current = context.store.stat(call.bucket, call.key)) {
    carry(current->system, keys::kName, put.system);
  }
  put.written_at = context.clock.now();
  Change stored = XLFS_TRY(context.store.commit({replica ? Writer::kPeer : Writer::kClient, {put}}))
                      .changes.at(0);
  if (replica) stored.version = *replica;
  return stored;
}

void describe_write(const Call& call, const VersionId& id, http::Headers& headers) {
  if (!id.is_nil()) headers.add("x-amz-version-id", id.str());
  if (const auto& checksum = call.payload.checksum()) {
    headers.add(Checksum::header_of(checksum->kind), to_base64(checksum->bytes));
  }
}

Reply put_object(Context& context, Call& call) {
  XLFS_TRY(check_key(call.key));
  if (call.request.headers.has(kCopySource)) return copy_object(context, call);
  const auto replica = XLFS_TRY(replica_id(call));
  const uint64_t size_bytes = XLFS_TRY(upload_size(context, call));
  PutVersion put;
  put.user = XLFS_TRY(new_metadata(call));
  call.payload.keep_md5();
  put.parts = XLFS_TRY(store_body(context.store, call.payload, size_bytes));
  put.user.emplace(keys::kEtag, to_hex(call.payload.md5()));
  const Change stored = XLFS_TRY(commit_version(context, call, put, replica));
  http::Response response;
  response.headers.add("ETag", quoted_etag(put.user));
  describe_write(call, stored.version, response.headers);
  return response;
}

}  // namespace xlfs::s3
