#include "peersync/s3/writes.h"

#include "engine/api/metadata_keys.h"
#include "engine/base/time_format.h"
#include "engine/meta/replication_marks.h"
#include "peersync/protocol/part_streams.h"
#include "peersync/s3/labels.h"
#include "peersync/s3/mount_attributes.h"
#include "peersync/s3/patch_put.h"

namespace xlfs::s3 {
namespace {

constexpr uint64_t kMaxHeldBytes = 256 * kKiB;
// A long PUT is stored in parts, so that a later change through the mount rewrites only one.
constexpr uint64_t kStoredPartBytes = 16 * kMiB;

Result<std::vector<PartPtr>> stage_body(SiteStore& store, http::BodyReader& body,
                                        uint64_t most_bytes, const Encryption& encryption,
                                        std::optional<MemoryLease>& lease) {
  std::vector<PartPtr> parts;
  if (most_bytes > kSlowPieceBytes && most_bytes <= kMaxHeldBytes) {
    // The commit makes a few copies of a body that is held in memory.
    lease = MemoryLease::try_take(MemoryUse::kSlowTransfers, 4 * most_bytes);
  }
  if (most_bytes <= kSlowPieceBytes || lease) {
    std::string bytes = XLFS_TRY(body.read_all(most_bytes));
    if (!bytes.empty()) parts.push_back(store.hold(std::move(bytes)));
    return parts;
  }
  // An encrypted body is one part, since MinIO decrypts an object with a plain ETag as one stream.
  const uint64_t step =
      encryption.uses_master_key || encryption.is_sse_c() ? most_bytes : kStoredPartBytes;
  for (uint64_t offset = 0; offset < most_bytes; offset += step) {
    const StageOptions options{.like = parts.empty() ? nullptr : parts.front(),
                               .encrypt = encryption.uses_master_key};
    const PartPtr part =
        XLFS_TRY(stage_part_up_to(store, body, std::min(step, most_bytes - offset), options));
    if (part->size_bytes() > 0) parts.push_back(part);
    if (part->size_bytes() < step) break;
  }
  XLFS_TRY(expect_end(body));
  return parts;
}

Writer writer_of(const Call& call) {
  return is_replication(call) ? Writer::kPeer : Writer::kClient;
}

}  // namespace

Result<void> admit_bytes(Context& context, const Call& call, uint64_t size_bytes) {
  XLFS_TRY(context.store.check_write({writer_of(call), call.bucket, call.key, size_bytes}));
  // The commit decides. This only spares the upload of what no state of the key has room for.
  if (!is_replication(call) && context.store.usage().has_quotas()) {
    const auto old = context.store.stat(call.bucket, call.key);
    const bool frees_old =
        old && XLFS_TRY(context.store.bucket(call.bucket)).versioning != Versioning::kEnabled;
    for (const QuotaUse& quota :
         context.store.usage().quotas_over(concat(call.bucket, '/', call.key), kNoOwner, kNoOwner))
      XLFS_TRY(quota.check_room(
          static_cast<int64_t>(size_bytes - (frees_old ? old->size_bytes : 0)), 0));
  }
  return context.store.check_room(size_bytes, 1);
}

Result<void> store_body(SiteStore& store, Payload& body, uint64_t most_bytes,
                        const Encryption& encryption, std::optional<MemoryLease>& lease,
                        PutVersion& put) {
  body.keep_md5();
  if (encryption.object_key.empty()) {
    put.parts = XLFS_TRY(stage_body(store, body, most_bytes, encryption, lease));
  } else {
    SealingReader sealed(body, encryption.object_key);
    put.parts =
        XLFS_TRY(stage_body(store, sealed, dare::stored_size(most_bytes), encryption, lease));
  }
  set_value(put.user, keys::kEtag, encryption.etag_for(body.md5()));
  return {};
}

Result<uint64_t> upload_size(Context& context, const Call& call) {
  const auto size_bytes = call.payload.size_bytes();
  if (!size_bytes) return api_error(ApiCode::kMissingContentLength, "state the body's length");
  // A peer sends a version as it was made, and MinIO accepts longer single uploads than S3 does.
  if (*size_bytes > (is_replication(call) ? kMaxObjectBytes : kMaxUploadBytes)) {
    return Error(ErrorCode::kTooLarge, "one request may carry 5 GiB; use a multipart upload");
  }
  XLFS_TRY(context.store.bucket(call.bucket));
  XLFS_TRY(admit_bytes(context, call, *size_bytes));
  return *size_bytes;
}

Result<std::optional<VersionId>> replica_id(const Call& call) {
  const auto id = XLFS_TRY(version_parameter(call));
  if (is_replication(call)) {
    return std::optional(call.key.ends_with('/') ? VersionId{} : id.value_or(VersionId{}));
  }
  if (id) return invalid("a write cannot choose its version id");
  return id;
}

Result<Timestamp> replica_stamp(const Call& call) {
  const auto stamp = parse_rfc3339(call.header(kSourceMtime));
  if (stamp && unix_ns(*stamp) > 0) return *stamp;
  return invalid("a replica needs a valid ", kSourceMtime);
}

Result<CommittedBatch> commit_for(Context& context, const Call& call,
                                  std::vector<Operation> operations, std::string_view event) {
  Batch batch{writer_of(call), std::move(operations)};
  if (batch.writer == Writer::kClient && !event.empty()) {
    batch.note = context.event_note(call, event);
  }
  return context.store.commit(std::move(batch));
}

http::Response confirmed(Context& context, const Call& call, BatchId batch,
                         std::optional<VersionId> written, http::Response response) {
  if (!is_replication(call)) {
    if (const auto held = wait_for_peers(context, call, batch); !held) {
      response = error_response(held.error(), ErrorFormat::kXml, call.request.path);
    }
  }
  if (!written) return response;
  if (!written->is_nil()) response.headers.set(kVersionIdHeader, written->str());
  if (context.store.peers().empty()) return response;
  if (const auto version = context.store.stat(call.bucket, call.key, written)) {
    const std::string_view state =
        context.replicator.replication_state(call.bucket, call.key, *version);
    if (!state.empty()) response.headers.add(marks::kUserStatus, state);
  }
  return response;
}

Result<Stored> commit_version(Context& context, const Call& call, PutVersion put,
                              const Encryption& encryption, std::optional<VersionId> replica,
                              std::string_view event) {
  put.encrypt = encryption.uses_master_key;
  put.system.insert(encryption.system.begin(), encryption.system.end());
  put.bucket = call.bucket;
  put.key = call.key;
  if (replica) {
    const auto stamp = XLFS_TRY(replica_stamp(call));
    put.replica = {*replica, stamp};
    const std::string_view etag = unquoted(call.header(kSourceEtag));
    if (!etag.empty()) set_value(put.user, keys::kEtag, etag);
  }
  if (const auto asked = write_conditions(call)) {
    put.precondition = [asked,
                        own = put.precondition](const ObjectVersion* current) -> Result<void> {
      if (own) XLFS_TRY(own(current));
      return asked(current);
    };
  }
  const auto lease = XLFS_TRY(context.fence.lease({{call.bucket, call.key}}));
  XLFS_TRY(keep_access_of_replaced(context, call, put));
  XLFS_TRY(authorize_privileges(call, put.user, put.system));
  put.written_at = context.clock.now();
  ObjectVersion version{.user = put.user, .system = put.system};
  XLFS_TRY(hide_checksum(encryption.object_key, put.system));
  std::vector<Operation> operations;
  operations.emplace_back(std::move(put));
  const CommittedBatch batch = XLFS_TRY(commit_for(context, call, std::move(operations), event));
  const Change& change = batch.changes.at(0);
  version.id = replica.value_or(change.version);
  version.stamp = change.stamp;
  version.size_bytes = change.size_bytes;
  return Stored{batch.id, std::move(version), change.is_encrypted,
                change.kind == Change::Kind::kNothing};
}

http::Response acknowledge(Context& context, const Call& call, const Stored& stored,
                           http::Response response) {
  const ObjectVersion& version = stored.version;
  response.headers.add("ETag", quoted_etag(version.user));
  if (const auto checksum = checksum_of(version)) {
    checksum->add_to(response.headers);
  }
  describe_encryption(context, call, stored.is_encrypted, version.system, response.headers);
  const std::string expiry = context.expiration(call.bucket, call.key, version);
  if (!expiry.empty()) response.headers.add("x-amz-expiration", expiry);
  return confirmed(context, call, stored.batch, version.id, std::move(response));
}

Result<Stored> store_object(Context& context, Call& call, uint64_t most_bytes,
                            std::string_view event) {
  const auto replica = XLFS_TRY(replica_id(call));
  const Encryption encryption = XLFS_TRY(wanted_encryption(context, call, false));
  const bool is_patch = call.request.headers.has(kPatchedSize);
  if (is_patch && most_bytes > kMaxPatchBodyBytes)
    return Error(ErrorCode::kTooLarge, "a patch may carry 16 MiB");
  if (is_patch && encryption.is_sse_c()) return not_implemented("a patch with SSE-C");
  PutVersion put{.user = XLFS_TRY(new_metadata(call)), .encrypt = encryption.uses_master_key};
  XLFS_TRY(read_labels(context, call, put.user, put.system));
  std::optional<MemoryLease> lease;
  XLFS_TRY(store_body(context.store, call.payload, most_bytes, encryption, lease, put));
  if (const auto& sent = call.payload.checksum()) {
    put.system.emplace(keys::kChecksum, ObjectChecksum{{sent->kind}, sent->bytes}.encode());
  }
  if (is_patch) XLFS_TRY(apply_patch_body(context, call, put));
  XLFS_TRY(carry_continued_attributes(context, call, put.system));
  return commit_version(context, call, std::move(put), encryption, replica, event);
}

Reply put_object(Context& context, Call& call) {
  const bool is_copy = call.request.headers.has(kCopySource);
  if (call.key != keys::kBucketMarker || is_copy || call.payload.size_bytes() != 0) {
    XLFS_TRY(check_key(call.key));
  }
  if (is_copy) return copy_object(context, call);
  const uint64_t size_bytes = XLFS_TRY(upload_size(context, call));
  const Stored stored = XLFS_TRY(store_object(context, call, size_bytes, "Put"));
  if (stored.was_known && !stored.version.id.is_nil()) {
    XLFS_TRY(merge_labels(context, call, stored.version.id));
  }
  return acknowledge(context, call, stored, {});
}

}  // namespace xlfs::s3
