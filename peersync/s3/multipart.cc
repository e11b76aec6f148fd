#include "peersync/s3/multipart.h"

#include "engine/api/metadata_keys.h"
#include "engine/meta/sealed_version.h"
#include "peersync/protocol/crypto.h"
#include "peersync/protocol/part_streams.h"
#include "peersync/protocol/xml.h"
#include "peersync/s3/labels.h"
#include "peersync/s3/mount_attributes.h"
#include "peersync/s3/writes.h"

namespace xlfs::s3 {
namespace {

// Computes a checksum, if one is named, of what is read through it.
class ChecksummingReader : public http::BodyReader {
 public:
  ChecksummingReader(http::BodyReader& input, std::optional<Checksum::Kind> kind)
      : input_(input), kind_(kind) {
    if (kind) checksum_.emplace(*kind);
  }

  Result<size_t> read(std::span<char> out) override {
    const std::string_view bytes(out.data(), XLFS_TRY(input_.read(out)));
    if (checksum_) checksum_->update(bytes);
    return bytes.size();
  }
  std::optional<ChecksumValue> finish() {
    return kind_ ? std::optional(ChecksumValue{*kind_, checksum_->finish()}) : std::nullopt;
  }

 private:
  http::BodyReader& input_;
  const std::optional<Checksum::Kind> kind_;
  std::optional<Checksum> checksum_;
};

// Stages one part. If the part comes without the upload's kind of checksum, that is computed here.
Result<UploadedPart> store_part(Context& context, const Call& call, Payload& payload,
                                uint64_t size_bytes, const Upload& upload, uint32_t number) {
  const auto& sent = payload.checksum();
  if (sent && upload.scheme && sent->kind != upload.scheme->kind) {
    return invalid("the upload was begun with ", Checksum::name_of(upload.scheme->kind),
                   ", so its parts can have no other checksum");
  }
  const Encryption encryption = XLFS_TRY(encryption_of_upload(call, upload));
  if (encryption.is_sse_c() && encryption.object_key.empty() && !upload.replica)
    return missing_customer_key();
  const UploadName name = name_of(call);
  StageOptions options{.encrypt = upload.encrypt, .part_number = number, .key_name = name.id};
  if (const auto first = context.uploads.open_part(name, 1)) options.like = first->bytes;
  ChecksummingReader input(
      payload, upload.scheme && !sent ? std::optional(upload.scheme->kind) : std::nullopt);
  payload.keep_md5();
  UploadedPart part{number};
  if (encryption.object_key.empty()) {
    part.bytes = XLFS_TRY(stage_part(context.store, input, size_bytes, options));
  } else {
    SealingReader sealed(input, sealed_version::stream_key(encryption.object_key, number));
    part.bytes =
        XLFS_TRY(stage_part(context.store, sealed, dare::stored_size(size_bytes), options));
  }
  XLFS_TRY(expect_end(payload));
  part.etag = encryption.etag_for(payload.md5());
  part.checksum = sent ? sent : input.finish();
  part.uploaded_at = context.clock.now();
  UploadedPart stored = part;
  if (stored.checksum && !encryption.object_key.empty())
    stored.checksum->bytes = seal_checksum(encryption.object_key, stored.checksum->bytes);
  XLFS_TRY(context.uploads.add_part(name, upload, stored));
  return part;
}

Result<UploadedPart> receive_part(Context& context, Call& call, const Upload& upload,
                                  uint32_t number) {
  const uint64_t size_bytes = XLFS_TRY(upload_size(context, call));
  return store_part(context, call, call.payload, size_bytes, upload, number);
}

Result<UploadedPart> copy_part(Context& context, Call& call, const Upload& upload,
                               uint32_t number) {
  XLFS_TRY(expect_end(call.payload));
  const auto source = XLFS_TRY(open_copy_source(context, call));
  http::ByteRange range{0, source->version.size_bytes};
  if (const std::string_view wanted = call.header("x-amz-copy-source-range"); !wanted.empty()) {
    range = XLFS_TRY(http::parse_range(wanted, source->version.size_bytes));
    if (wanted != concat("bytes=", range.offset, '-', range.offset + range.size_bytes - 1)) {
      return invalid("give bytes=FIRST-LAST, both within the source");
    }
  }
  XLFS_TRY(admit_bytes(context, call, range.size_bytes));
  // The payload of a request with no claims is just a reader that computes an MD5.
  PartsReader reader(source->parts, range);
  const auto bytes = XLFS_TRY(Payload::open({.body = &reader}, {}, false));
  return store_part(context, call, *bytes, range.size_bytes, upload, number);
}

void add_part_checksum(const UploadedPart& part, XmlWriter& xml) {
  if (part.checksum)
    xml.add(checksum_element(part.checksum->kind), to_base64(part.checksum->bytes));
}

// MinIO begins a replica with the original's checksum, and sends its parts without theirs.
std::optional<ChecksumScheme> scheme_of_original(const http::Headers& headers) {
  for (const auto& [name, value] : headers) {
    if (const auto kind = Checksum::kind_of_header(name)) {
      return ChecksumScheme{*kind, value.find('-') != std::string::npos || !is_crc(*kind)};
    }
  }
  return std::nullopt;
}

}  // namespace

UploadName name_of(const Call& call) {
  return {call.bucket, call.key, std::string(call.parameter("uploadId"))};
}

Result<Upload> upload_of(Context& context, const Call& call) {
  Upload upload = XLFS_TRY(context.uploads.find(name_of(call)));
  if (upload.replica.has_value() == is_replication(call)) return upload;
  return api_error(ApiCode::kAccessDenied, "a peer's uploads and a client's cannot be mixed");
}

UploadedPart as_uploaded(UploadedPart part, const Encryption& encryption) {
  if (!encryption.is_sse_c()) return part;
  part.size_bytes = dare::plain_size(part.size_bytes).value_or(0);
  if (!part.checksum) return part;
  if (auto digest = open_checksum(encryption.object_key, part.checksum->bytes)) {
    part.checksum->bytes = std::move(*digest);
  } else {
    part.checksum.reset();
  }
  return part;
}

Reply begin_upload(Context& context, Call& call) {
  XLFS_TRY(check_key(call.key));
  // The store knows best which keys it can hold, and the client should hear before it uploads.
  if (const auto found = context.store.stat(call.bucket, call.key);
      !found && !found.is(ErrorCode::kNotFound, ErrorCode::kCorrupt)) {
    return found.error();
  }
  XLFS_TRY(admit_bytes(context, call, 0));
  Upload upload{.user = XLFS_TRY(new_metadata(call))};
  XLFS_TRY(read_labels(context, call, upload.user, upload.system));
  XLFS_TRY(carry_continued_attributes(context, call, upload.system));
  XLFS_TRY(authorize_privileges(call, upload.user, upload.system));
  upload.replica = XLFS_TRY(replica_id(call));
  const Encryption encryption = XLFS_TRY(wanted_encryption(context, call, true));
  upload.encrypt = encryption.uses_master_key;
  upload.system.insert(encryption.system.begin(), encryption.system.end());
  if (upload.replica) upload.scheme = scheme_of_original(call.request.headers);
  if (!upload.scheme) upload.scheme = XLFS_TRY(wanted_scheme(call.request.headers));
  const std::string id = XLFS_TRY(context.uploads.begin(call.bucket, call.key, upload));
  XmlWriter xml("InitiateMultipartUploadResult");
  http::Response response =
      xml.add("Bucket", call.bucket).add("Key", call.key).add("UploadId", id).response();
  describe_encryption(context, call, upload.encrypt, upload.system, response.headers);
  if (upload.scheme) {
    response.headers.add(kChecksumAlgorithmHeader, Checksum::name_of(upload.scheme->kind));
    response.headers.add(kChecksumTypeHeader, upload.scheme->type());
  }
  return response;
}

Reply upload_part(Context& context, Call& call) {
  const uint32_t number = parse_integer<uint32_t>(call.parameter("partNumber")).value_or(0);
  if (number < 1 || number > kMaxParts) {
    return invalid("partNumber must be from 1 to 10,000");
  }
  const Upload upload = XLFS_TRY(upload_of(context, call));
  const bool is_copy = call.request.headers.has(kCopySource);
  const UploadedPart part =
      XLFS_TRY((is_copy ? copy_part : receive_part)(context, call, upload, number));

  const std::string etag = concat('"', part.etag, '"');
  http::Response response;
  if (is_copy) {
    XmlWriter xml("CopyPartResult");
    xml.add("LastModified", format_listing_time(part.uploaded_at)).add("ETag", etag);
    add_part_checksum(part, xml);
    response = xml.response();
  } else {
    response.headers.add("ETag", etag);
  }
  if (const auto& sent = call.payload.checksum()) {
    response.headers.add(Checksum::header_of(sent->kind), to_base64(sent->bytes));
  }
  describe_encryption(context, call, upload.encrypt, upload.system, response.headers);
  return response;
}

Reply abort_upload(Context& context, Call& call) {
  XLFS_TRY(context.uploads.find(name_of(call)));
  XLFS_TRY(context.uploads.drop(name_of(call)));
  return http::Response{.status = 204};
}

Reply list_parts(Context& context, Call& call) {
  const Upload upload = XLFS_TRY(context.uploads.find(name_of(call)));
  const size_t size = XLFS_TRY(page_size(call, "max-parts"));
  const std::string_view marker = call.parameter("part-number-marker");
  const auto after = parse_integer<uint32_t>(marker.empty() ? "0" : marker);
  if (!after) return invalid("part-number-marker must be a part's number");
  uint32_t last = *after;
  XmlWriter xml("ListPartsResult");
  xml.add("Bucket", call.bucket).add("Key", call.key).add("UploadId", call.parameter("uploadId"));
  xml.add("StorageClass", "STANDARD").number("PartNumberMarker", last).number("MaxParts", size);
  if (upload.scheme) {
    xml.add("ChecksumAlgorithm", Checksum::name_of(upload.scheme->kind));
    xml.add("ChecksumType", upload.scheme->type());
  }
  const auto parts = XLFS_TRY(context.uploads.parts(name_of(call), last, size + 1));
  const Encryption encryption = XLFS_TRY(encryption_of_upload(call, upload));
  for (const UploadedPart& stored : std::span(parts).first(std::min(size, parts.size()))) {
    const UploadedPart part = as_uploaded(stored, encryption);
    last = part.number;
    xml.open("Part").number("PartNumber", last).add("ETag", concat('"', part.etag, '"'));
    xml.add("LastModified", format_listing_time(part.uploaded_at)).number("Size", part.size_bytes);
    add_part_checksum(part, xml);
    xml.close();
  }
  xml.number("NextPartNumberMarker", last).flag("IsTruncated", parts.size() > size);
  return xml.response();
}

Reply list_uploads(Context& context, Call& call) {
  const size_t size = XLFS_TRY(page_size(call, "max-uploads"));
  const std::string_view prefix = call.parameter("prefix");
  const std::string_view delimiter = call.parameter("delimiter");
  const bool encode = call.parameter("encoding-type") == "url";
  const auto shown = [encode](std::string_view name) {
    return encode ? http::encode_path(name) : std::string(name);
  };
  XmlWriter xml("ListMultipartUploadsResult");
  xml.add("Bucket", call.bucket).add("Prefix", shown(prefix)).number("MaxUploads", size);
  if (encode) xml.add("EncodingType", "url");

  // The id is empty after a common prefix, and then the whole of that name has been listed.
  std::string last_key(call.parameter("key-marker"));
  std::string last_id(call.parameter("upload-id-marker"));
  size_t count = 0;
  for (const auto& [name, begun_at] : XLFS_TRY(context.uploads.list(call.bucket))) {
    if (!name.key.starts_with(prefix)) continue;
    const size_t group_end =
        delimiter.empty() ? std::string::npos : name.key.find(delimiter, prefix.size());
    const bool grouped = group_end != std::string::npos;
    const std::string key = grouped ? name.key.substr(0, group_end + delimiter.size()) : name.key;
    if (key < last_key || (key == last_key && (last_id.empty() || name.id <= last_id))) continue;
    if (++count > size) break;
    last_key = key;
    last_id = grouped ? "" : name.id;
    if (grouped) {
      xml.open("CommonPrefixes").add("Prefix", shown(key)).close();
    } else {
      xml.open("Upload").add("Key", shown(key)).add("UploadId", name.id);
      xml.add("Initiated", format_listing_time(begun_at)).add("StorageClass", "STANDARD").close();
    }
  }
  xml.add("NextKeyMarker", shown(last_key)).add("NextUploadIdMarker", last_id);
  return xml.flag("IsTruncated", count > size).response();
}

}  // namespace xlfs::s3
