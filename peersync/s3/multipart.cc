#include "engine/base/text.h"
#include "engine/metadata_keys.h"
#include "peersync/api/xml.h"
#include "peersync/auth/crypto.h"
#include "peersync/s3/part_streams.h"
#include "peersync/s3/writes.h"

namespace xlfs::s3 {
namespace {

UploadName name_of(const Call& call) {
  return {call.bucket, call.key, std::string(call.parameter("uploadId"))};
}

Result<UploadedPart> receive_part(Context& context, Call& call, const StageOptions& options) {
  const uint64_t size_bytes = XLFS_TRY(upload_size(context, call));
  call.payload.keep_md5();
  PartPtr bytes = XLFS_TRY(stage_part(context.store, call.payload, size_bytes, options));
  XLFS_TRY(expect_end(call.payload));
  return UploadedPart{std::move(bytes), to_hex(call.payload.md5()), call.payload.checksum()};
}

Result<UploadedPart> copy_part(Context& context, Call& call, const StageOptions& options) {
  XLFS_TRY(expect_end(call.payload));
  const auto source = XLFS_TRY(open_copy_source(context, call));
  http::ByteRange range{0, source->version.size_bytes};
  if (const std::string_view wanted = call.header("x-amz-copy-source-range"); !wanted.empty()) {
    range = XLFS_TRY(http::parse_range(wanted, source->version.size_bytes));
    if (wanted != concat("bytes=", range.offset, '-', range.offset + range.size_bytes - 1)) {
      return Error{ErrorCode::kInvalidArgument, "give bytes=FIRST-LAST, both within the source"};
    }
  }
  XLFS_TRY(context.store.check_room(range.size_bytes, 1));
  // The payload of a request with no claims is just a reader that computes an MD5.
  PartsReader reader(source->parts, range);
  const auto bytes = XLFS_TRY(Payload::open({.body = &reader}, {}, false));
  bytes->keep_md5();
  PartPtr staged = XLFS_TRY(stage_part(context.store, *bytes, range.size_bytes, options));
  XLFS_TRY(expect_end(*bytes));
  return UploadedPart{std::move(staged), to_hex(bytes->md5())};
}

Result<void> check_listed_part(const XmlElement& listed, const UploadedPart& part) {
  bool same = unquoted(listed.text_of("ETag")) == part.etag;
  for (const XmlElement& field : listed.children) {
    if (!field.name.starts_with("Checksum") || field.text.empty()) continue;
    same = same && part.checksum && field.text == to_base64(part.checksum->bytes);
  }
  if (same) return {};
  return api_error(ApiCode::kInvalidPart, "a part's ETag or checksum is not the one uploaded");
}

// The client may state the checksum of all the bytes, or the checksum of the parts' checksums.
Result<void> check_object_checksum(const Call& call, const std::vector<UploadedPart>& parts) {
  for (const auto& [name, value] : call.request.headers) {
    const auto kind = Checksum::kind_of_header(name);
    if (!kind) continue;
    Checksum of_bytes(*kind);
    Checksum of_parts(*kind);
    bool combinable = true;
    for (const UploadedPart& part : parts) {
      if (!part.checksum || part.checksum->kind != *kind) {
        return not_implemented("a checksum of an object whose parts came without one");
      }
      combinable = of_bytes.append(part.checksum->bytes, part.bytes->size_bytes());
      of_parts.update(part.checksum->bytes);
    }
    const std::string stated = value.substr(0, value.find('-'));
    if (stated != to_base64(of_parts.finish()) &&
        !(combinable && stated == to_base64(of_bytes.finish()))) {
      return api_error(ApiCode::kBadDigest, concat("the parts do not match ", name));
    }
  }
  return {};
}

// Fills in the parts and the ETag of `put` from the client's list.
Result<void> assemble(const Call& call, const Upload& upload, PutVersion& put) {
  std::vector<UploadedPart> chosen;
  std::string digests;
  uint64_t size_bytes = 0;
  const XmlElement list = XLFS_TRY(parse_xml(call.body, "CompleteMultipartUpload"));
  for (const XmlElement& listed : list.children) {
    const uint32_t number = parse_integer<uint32_t>(trim(listed.text_of("PartNumber"))).value_or(0);
    if (!chosen.empty() && number <= put.part_numbers.back()) {
      return api_error(ApiCode::kInvalidPartOrder, "list the parts in ascending order");
    }
    const auto found = upload.parts.find(number);
    if (found == upload.parts.end()) {
      return api_error(ApiCode::kInvalidPart, concat("part ", number, " was not uploaded"));
    }
    XLFS_TRY(check_listed_part(listed, found->second));
    if (!chosen.empty() && chosen.back().bytes->size_bytes() < kMinPartBytes) {
      return api_error(ApiCode::kEntityTooSmall, "every part but the last needs at least 5 MiB");
    }
    chosen.push_back(found->second);
    put.parts.push_back(found->second.bytes);
    put.part_numbers.push_back(number);
    digests += from_hex(found->second.etag).value_or("");
    size_bytes += found->second.bytes->size_bytes();
  }
  if (chosen.empty()) return api_error(ApiCode::kMalformedXml, "list at least one part");
  if (size_bytes > kMaxObjectBytes) return Error{ErrorCode::kTooLarge, "an object may have 5 TiB"};
  const std::string_view stated_size = call.header("x-amz-mp-object-size");
  if (!stated_size.empty() && stated_size != concat(size_bytes)) {
    return api_error(ApiCode::kInvalidRequest, "the parts do not add up to x-amz-mp-object-size");
  }
  put.user.emplace(keys::kEtag, concat(to_hex(md5(digests)), '-', chosen.size()));
  // A peer repeats the original's checksum, but not those of its parts.
  return upload.replica ? Result<void>() : check_object_checksum(call, chosen);
}

}  // namespace

Reply begin_upload(Context& context, Call& call) {
  XLFS_TRY(check_key(call.key));
  XLFS_TRY(context.store.bucket(call.bucket));
  Upload upload{context.clock.now()};
  upload.user = XLFS_TRY(new_metadata(call));
  upload.replica = XLFS_TRY(replica_id(call));
  const std::string id = XLFS_TRY(context.uploads.begin(call.bucket, call.key, std::move(upload)));
  XmlWriter xml("InitiateMultipartUploadResult");
  return xml.add("Bucket", call.bucket).add("Key", call.key).add("UploadId", id).response();
}

Reply upload_part(Context& context, Call& call) {
  const uint32_t number = parse_integer<uint32_t>(call.parameter("partNumber")).value_or(0);
  if (number < 1 || number > kMaxParts) {
    return Error{ErrorCode::kInvalidArgument, "partNumber must be from 1 to 10,000"};
  }
  StageOptions options;
  XLFS_TRY(context.uploads.with(name_of(call), [&options](const Upload& upload) {
    if (!upload.parts.empty()) options.like = upload.parts.begin()->second.bytes;
  }));
  const bool is_copy = call.request.headers.has(kCopySource);
  UploadedPart part = XLFS_TRY((is_copy ? copy_part : receive_part)(context, call, options));
  part.uploaded_at = context.clock.now();
  XLFS_TRY(
      context.uploads.with(name_of(call), [&](Upload& upload) { upload.parts[number] = part; }));

  const std::string etag = concat('"', part.etag, '"');
  if (is_copy) {
    XmlWriter xml("CopyPartResult");
    return xml.add("LastModified", format_listing_time(part.uploaded_at))
        .add("ETag", etag)
        .response();
  }
  http::Response response;
  response.headers.add("ETag", etag);
  describe_write(call, {}, response.headers);
  return response;
}

Reply complete_upload(Context& context, Call& call) {
  const Upload upload = XLFS_TRY(context.uploads.copy_of(name_of(call)));
  if (upload.replica) XLFS_TRY(authorize(call.caller, actions::kReplicate));
  PutVersion put{.user = upload.user};
  XLFS_TRY(assemble(call, upload, put));
  const Change stored = XLFS_TRY(commit_version(context, call, put, upload.replica));
  // An abort that came during the commit has already dropped it.
  static_cast<void>(context.uploads.drop(name_of(call)));

  XmlWriter xml("CompleteMultipartUploadResult");
  xml.add("Location", http::encode_path(call.request.path)).add("Bucket", call.bucket);
  http::Response response = xml.add("Key", call.key).add("ETag", quoted_etag(put.user)).response();
  describe_write(call, stored.version, response.headers);
  return response;
}

Reply abort_upload(Context& context, Call& call) {
  XLFS_TRY(context.uploads.drop(name_of(call)));
  return http::Response{.status = 204};
}

Reply list_parts(Context& context, Call& call) {
  const Upload upload = XLFS_TRY(context.uploads.copy_of(name_of(call)));
  const size_t size = XLFS_TRY(page_size(call, "max-parts"));
  uint32_t last = parse_integer<uint32_t>(call.parameter("part-number-marker")).value_or(0);
  XmlWriter xml("ListPartsResult");
  xml.add("Bucket", call.bucket).add("Key", call.key).add("UploadId", call.parameter("uploadId"));
  xml.add("StorageClass", "STANDARD").number("PartNumberMarker", last).number("MaxParts", size);
  auto next = upload.parts.upper_bound(last);
  for (size_t count = 0; count < size && next != upload.parts.end(); ++count, ++next) {
    const UploadedPart& part = next->second;
    last = next->first;
    xml.open("Part").number("PartNumber", last).add("ETag", concat('"', part.etag, '"'));
    xml.add("LastModified", format_listing_time(part.uploaded_at));
    xml.number("Size", part.bytes->size_bytes()).close();
  }
  xml.number("NextPartNumberMarker", last).flag("IsTruncated", next != upload.parts.end());
  return xml.response();
}

Reply list_uploads(Context& context, Call& call) {
  XLFS_TRY(context.store.bucket(call.bucket));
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
  for (const auto& [name, begun_at] : context.uploads.list(call.bucket)) {
    if (!name.key.starts_with(prefix)) continue;
    const size_t cut =
        delimiter.empty() ? std::string::npos : name.key.find(delimiter, prefix.size());
    const bool grouped = cut != std::string::npos;
    const std::string key = grouped ? name.key.substr(0, cut + delimiter.size()) : name.key;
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
