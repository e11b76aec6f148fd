#include "engine/api/metadata_keys.h"
#include "engine/base/digest.h"
#include "engine/meta/sealed_version.h"
#include "peersync/protocol/part_streams.h"
#include "peersync/protocol/xml.h"
#include "peersync/s3/labels.h"
#include "peersync/s3/mount_attributes.h"
#include "peersync/s3/writes.h"

namespace xlfs::s3 {
namespace {

http::Response copy_result(const ObjectVersion& version) {
  XmlWriter xml("CopyObjectResult");
  xml.add("LastModified", format_listing_time(version.stamp));
  xml.add("ETag", quoted_etag(version.user));
  if (const auto checksum = checksum_of(version)) {
    checksum->add_to(xml);
  }
  return xml.response();
}

// Whether a copy takes what `header` governs from the request rather than from its source.
Result<bool> replaces(const Call& call, std::string_view header) {
  const std::string_view directive = call.header(header);
  if (directive.empty() || directive == "COPY" || directive == "REPLACE") {
    return directive == "REPLACE";
  }
  return invalid(header, " must be COPY or REPLACE");
}

// Reads all of `source` into a Checksum or a Digest.
Result<std::string> digest_of(const OpenVersion& source, auto running) {
  PartsReader reader(source.parts, {0, source.version.size_bytes});
  for (std::string_view block; !(block = XLFS_TRY(reader.next_block())).empty();) {
    running.update(block);
  }
  return running.finish();
}

// The source's checksum or, if the call names another algorithm, a new one.
Result<void> add_copys_checksum(const Call& call, const OpenVersion& source, Metadata& system) {
  const auto kind = XLFS_TRY(wanted_algorithm(call.request.headers));
  const auto existing = checksum_of(source.version);
  if (!kind || (existing && existing->scheme.kind == *kind)) {
    copy_value(source.version.system, system, keys::kChecksum);
    return {};
  }
  std::string digest = XLFS_TRY(digest_of(source, Checksum(*kind)));
  system.emplace(keys::kChecksum, ObjectChecksum{{*kind}, std::move(digest)}.encode());
  return {};
}

// Clients take an ETag for an MD5 unless it has a '-', or they are told of SSE-KMS.
Result<std::string> etag_of_copy(const OpenVersion& source, const Encryption& encryption) {
  const std::string_view etag = value_of(source.version.user, keys::kEtag);
  if (etag.find('-') != etag.npos) return std::string(etag);
  if (encryption.is_kms()) {
    // MinIO would decrypt several parts as one stream if the ETag looked like an MD5.
    const size_t count = source.parts.size();
    return concat(encryption.etag_for(""), count > 1 ? concat('-', count) : "");
  }
  if (!is_sse_kms(source.version.system)) return std::string(etag);
  return to_hex(XLFS_TRY(digest_of(source, Digest(Digest::Kind::kMd5))));
}

// Gives `put` the bytes of `source`, and their ETag. They are shared unless SSE-C is involved.
Result<void> copy_bytes(Context& context, const Call& call,
                        const std::shared_ptr<const OpenVersion>& source,
                        const Encryption& encryption, std::optional<MemoryLease>& lease,
                        PutVersion& put) {
  const ObjectVersion& original = source->version;
  if (encryption.is_sse_c() || is_sse_c(original.system)) {
    XLFS_TRY(admit_bytes(context, call, original.size_bytes));
    // The payload of a request with no claims is just a reader that computes an MD5.
    PartsReader reader(source->parts, {0, original.size_bytes});
    const auto bytes = XLFS_TRY(Payload::open({.body = &reader}, {}, false));
    return store_body(context.store, *bytes, original.size_bytes, encryption, lease, put);
  }
  set_value(put.user, keys::kEtag, XLFS_TRY(etag_of_copy(*source, encryption)));
  if (!is_sse_kms(original.system) || original.patch) {
    put.same_bytes_as = source;
    return {};
  }
  // Given the whole version, the store would keep it SSE-KMS, as it does in a rename.
  put.parts = source->parts;
  for (const PartInfo& part : original.parts) put.part_numbers.push_back(part.number);
  put.content = original.content;
  return {};
}

}  // namespace

Reply copy_object(Context& context, Call& call) {
  XLFS_TRY(expect_end(call.payload));
  const auto replica = XLFS_TRY(replica_id(call));
  const bool replace = XLFS_TRY(replaces(call, kMetadataDirective));
  const bool replace_tags = XLFS_TRY(replaces(call, kTaggingDirective));
  const auto source = XLFS_TRY(open_copy_source(context, call));
  const ObjectVersion& original = source->version;
  const bool onto_itself = source->bucket == call.bucket && source->key == call.key;
  // MinIO delivers a change to a version's labels as a copy of the version onto itself.
  if (onto_itself && !replace && replica == original.id) {
    XLFS_TRY(merge_labels(context, call, original.id));
    return copy_result(original);
  }
  const http::Headers& headers = call.request.headers;
  Encryption encryption = XLFS_TRY(wanted_encryption(context, call, false));
  const bool states_encryption = headers.has(kEncryptionHeader) || encryption.is_sse_c();
  if (onto_itself && !replace && !replace_tags && !states_encryption &&
      !headers.has(kStorageClass) && !headers.has(kChecksumAlgorithmHeader) &&
      call.header(kCopySource).find('?') == std::string_view::npos) {
    return api_error(ApiCode::kInvalidRequest,
                     "a copy onto itself must change the metadata, tags, checksum or encryption");
  }
  // Clients copy an object onto itself to change its metadata, and do not mean to decrypt it.
  if (onto_itself && !states_encryption && is_encrypted(original)) {
    if (is_sse_c(original.system) && !encryption.uses_master_key) {
      return api_error(ApiCode::kInvalidRequest,
                       "this would decrypt an SSE-C object in place; give the copy a key too");
    }
    encryption.uses_master_key = true;
    sealed_version::keep_kms(original.system, encryption.system);
  }

  PutVersion put;
  if (replace) put.user = XLFS_TRY(new_metadata(call));
  for (const auto& field : original.user) {
    if (!replace && is_client_field(field.first)) put.user.insert(field);
  }
  XLFS_TRY(read_labels(context, call, put.user, put.system));
  if (!replace_tags) copy_value(original.user, put.user, keys::kTagging);
  std::optional<MemoryLease> lease;
  XLFS_TRY(copy_bytes(context, call, source, encryption, lease, put));
  XLFS_TRY(add_copys_checksum(call, *source, put.system));
  XLFS_TRY(carry_continued_attributes(context, call, put.system));
  if (!replace || onto_itself) carry_mount_attributes(call, source->key, original, put.system);
  if (source->bucket == call.bucket && !onto_itself) {
    put.system.emplace(keys::kSource, concat(format_version_id(original.id), ' ', source->key));
  }
  const Stored stored =
      XLFS_TRY(commit_version(context, call, std::move(put), encryption, replica, "Copy"));
  http::Response response = copy_result(stored.version);
  if (!original.id.is_nil()) {
    response.headers.add("x-amz-copy-source-version-id", original.id.str());
  }
  return acknowledge(context, call, stored, std::move(response));
}

}  // namespace xlfs::s3
