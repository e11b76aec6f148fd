#include <set>

#include "engine/api/metadata_keys.h"
#include "engine/meta/object_lock.h"
#include "engine/meta/replication_marks.h"
#include "peersync/protocol/crypto.h"
#include "peersync/protocol/part_streams.h"
#include "peersync/protocol/tags.h"
#include "peersync/s3/encryption.h"
#include "peersync/s3/labels.h"
#include "peersync/s3/proxy.h"
#include "peersync/s3/request_fields.h"

namespace xlfs::s3 {
namespace {

constexpr size_t kMaxPartsShown = 1000;

// An object that was uploaded whole has no parts to a client, however it is stored. Nor has a
// version that was made as a patch, since folding it changes its real parts.
bool shows_parts(const ObjectVersion& version) {
  return value_of(version.user, keys::kEtag).find('-') != std::string_view::npos &&
         version.content.is_nil();
}

void identify_version(const ObjectVersion& version, http::Headers& headers) {
  headers.add("Last-Modified", http::format_date(version.stamp));
  if (!version.id.is_nil()) headers.add(kVersionIdHeader, version.id.str());
}

void describe_version(Context& context, const Call& call, const ObjectVersion& version,
                      http::Headers& headers) {
  identify_version(version, headers);
  const std::string_view state =
      context.replicator.replication_state(call.bucket, call.key, version);
  if (!state.empty()) headers.add(marks::kUserStatus, state);
  // A peer's own reads do not count, or its proxying would hurry a retry that is failing.
  if ((state == marks::kPending || state == marks::kFailed) &&
      call.caller.kind != Caller::Kind::kReplicator) {
    context.replicator.requeue(call.bucket, call.key);
  }
  if (version.delete_marker) {
    headers.add("x-amz-delete-marker", "true");
    return;
  }
  headers.add("ETag", quoted_etag(version.user));
  headers.add("Accept-Ranges", "bytes");
  for (const auto& [key, value] : version.user) {
    if (!is_client_field(key) && !is_lock_key(key) && key != kStorageClass) continue;
    headers.add(to_lower(key), http::is_valid_field(key, value)
                                   ? value
                                   : concat("=?UTF-8?B?", to_base64(value), "?="));
  }
  if (!headers.has(keys::kContentType)) headers.add(keys::kContentType, "application/octet-stream");
  if (const size_t count = tags_of(version).size()) {
    headers.add("x-amz-tagging-count", concat(count));
  }
  describe_encryption(context, call, is_encrypted(version), version.system, headers);
  // Expiry by age applies only to the current version.
  if (call.parameter("versionId").empty()) {
    const std::string expiry = context.expiration(call.bucket, call.key, version);
    if (!expiry.empty()) headers.add("x-amz-expiration", expiry);
  }
  hide_lock_headers(call, headers);
  override_headers(call, headers);
}

// A client checks the checksum against the bytes of this reply, so a range gets none.
void add_checksum(const Call& call, const ObjectVersion& version, bool is_whole,
                  http::Headers& headers) {
  if (to_lower(call.header("x-amz-checksum-mode")) != "enabled") return;
  const auto checksum = checksum_of(version);
  if (!checksum) return;
  const size_t part = parse_integer<size_t>(call.parameter("partNumber")).value_or(0);
  if (part > 0 && shows_parts(version) && part <= checksum->part_digests.size()) {
    headers.add(Checksum::header_of(checksum->scheme.kind),
                to_base64(checksum->part_digests[part - 1]));
    headers.add(kChecksumTypeHeader, checksum->scheme.type());
  } else if (is_whole) {
    checksum->add_to(headers);
  }
}

Result<http::ByteRange> range_of_part(std::string_view number, const ObjectVersion& version,
                                      http::Headers& headers) {
  const bool multipart = shows_parts(version);
  const size_t count = multipart ? version.parts.size() : 1;
  const size_t wanted = parse_integer<size_t>(number).value_or(0);
  if (wanted < 1 || wanted > kMaxParts) return invalid("partNumber must be from 1 to 10,000");
  if (wanted > count) {
    return api_error(ApiCode::kInvalidPartNumber, "the object has ", count, " parts");
  }
  if (!multipart) return http::ByteRange{0, version.size_bytes};
  headers.add("x-amz-mp-parts-count", concat(count));
  http::ByteRange range{0, version.parts[wanted - 1].size_bytes};
  for (size_t i = 0; i + 1 < wanted; ++i) range.offset += version.parts[i].size_bytes;
  return range;
}

// Empty for the whole object.
Result<std::optional<http::ByteRange>> wanted_range(const Call& call, const ObjectVersion& version,
                                                    http::Headers& headers) {
  std::optional<http::ByteRange> whole;
  if (call.request.query.contains("partNumber")) {
    if (call.request.headers.has("range")) {
      return api_error(ApiCode::kInvalidRequest, "give a range or a part number, not both");
    }
    return std::optional(XLFS_TRY(range_of_part(call.parameter("partNumber"), version, headers)));
  }
  const std::string_view validator = call.header("if-range");
  if (!validator.empty() && validator != quoted_etag(version.user) &&
      validator != http::format_date(version.stamp)) {
    return whole;
  }
  // HTTP has a server ignore a Range that it cannot parse.
  const auto range = http::parse_range(call.header("range"), version.size_bytes);
  if (range.is(ErrorCode::kInvalidArgument)) return whole;
  if (!range) return range.error();
  return std::optional(*range);
}

// Reads a range of a version, and has the store mend the bytes that it finds lost.
class MendingReader {
 public:
  // `repair` may be null. The request must outlive the reader.
  MendingReader(StoreRepair* repair, const http::Request& request, const OpenVersion& open,
                http::ByteRange range)
      : repair_(repair),
        request_(request),
        bucket_(open.bucket),
        key_(open.key),
        identity_{open.version.id, open.version.stamp},
        left_(range),
        reader_(open.parts, range) {}

  // As PartsReader's.
  Result<std::string_view> next_block() {
    Result<std::string_view> block = reader_.next_block();
    if (!block && repair_ != nullptr && is_lost_data(block.error())) {
      const auto mended =
          repair_->mend_bytes(bucket_, key_, identity_.id, identity_.stamp, left_.offset,
                              std::min(left_.size_bytes, kBlockBytes));
      if (!mended) return block;
      reader_ = PartsReader(XLFS_TRY(with_customer_key(request_, kCustomerHeaders, mended))->parts,
                            left_);
      block = reader_.next_block();
    }
    if (block) left_ = {left_.offset + block->size(), left_.size_bytes - block->size()};
    return block;
  }

 private:
  StoreRepair* const repair_;
  const http::Request& request_;
  const std::string bucket_;
  const std::string key_;
  const Replica identity_;
  http::ByteRange left_;
  PartsReader reader_;
};

// A MinIO peer asks whether this site has a version, and knows no client's key.
bool is_probe_of_peer(const Call& call) {
  return call.caller.kind == Caller::Kind::kReplicator && call.request.method == "HEAD" &&
         call.header(kProxyRequest) != "true";
}

// The error that S3 gives for reading a delete marker, with the headers that describe it.
http::Response refuse_delete_marker(Context& context, const Call& call,
                                    const ObjectVersion& marker) {
  http::Response response =
      error_response(live_version(marker, call).error(), ErrorFormat::kXml, call.request.path);
  if (!call.key.ends_with('/')) describe_version(context, call, marker, response.headers);
  return response;
}

// An anonymous caller learns that a key is absent only if it may list the bucket.
Reply hide_absence(const Call& call, Reply served) {
  if (call.caller.kind == Caller::Kind::kAnonymous &&
      (served ? served->status == 404 : served.is(ErrorCode::kNotFound))) {
    XLFS_TRY(call.authorize("s3:ListBucket", call.bucket));
  }
  return served;
}

Reply serve_object(Context& context, const Call& call) {
  const auto id = XLFS_TRY(version_parameter(call));
  XLFS_TRY(context.fence.settle({call.bucket, call.key}));
  // A peer that reads may itself be mending this version, and must not be asked for it in turn.
  StoreRepair* const repair =
      call.caller.kind == Caller::Kind::kReplicator ? nullptr : &context.store.repair();
  auto found = context.store.open(call.bucket, call.key, id);
  if (found.is(ErrorCode::kCorrupt) && repair != nullptr && repair->mend_key(call.bucket, call.key))
    found = context.store.open(call.bucket, call.key, id);
  if (!found) return proxy_object(context, call, found.error());
  auto opened = found.take();
  if (call.caller.kind == Caller::Kind::kReplicator) {
    if (opened->version.system.contains(keys::kKeptUntil)) return no_such_key();
    if (is_encrypted(opened->version) && call.request.method == "GET" && !call.request.is_secure) {
      return Error(ErrorCode::kAccessDenied,
                   "an encrypted object goes to a MinIO peer only over https");
    }
  }
  if (opened->version.delete_marker) return refuse_delete_marker(context, call, opened->version);
  if (!is_probe_of_peer(call))
    opened = XLFS_TRY(with_customer_key(call.request, kCustomerHeaders, opened));
  const ObjectVersion& version = opened->version;

  http::Response response;
  describe_version(context, call, version, response.headers);
  if (!XLFS_TRY(check_conditions(call, "", version))) {
    response.status = 304;
    return response;
  }

  const auto partial = XLFS_TRY(wanted_range(call, version, response.headers));
  const http::ByteRange range = partial.value_or(http::ByteRange{0, version.size_bytes});
  // Content-Range cannot state an empty part.
  if (partial && range.size_bytes > 0) {
    response.status = 206;
    response.headers.add("Content-Range",
                         concat("bytes ", range.offset, '-', range.offset + range.size_bytes - 1,
                                '/', version.size_bytes));
  }
  add_checksum(call, version, range.size_bytes == version.size_bytes, response.headers);
  // The first block is read now, while a failure can still become a proper error reply.
  const auto reader = std::make_shared<MendingReader>(repair, call.request, *opened, range);
  std::string_view first;
  if (call.request.method == "GET") first = XLFS_TRY(reader->next_block());
  response.stream_bytes = range.size_bytes;
  response.stream = [reader, first](const http::Sink& sink) -> Result<void> {
    for (std::string_view block = first; !block.empty();) {
      XLFS_TRY(sink(block));
      block = XLFS_TRY(reader->next_block());
    }
    return {};
  };
  if (call.caller.kind != Caller::Kind::kReplicator) {
    context.accessed(call, call.request.method == "GET" ? "Get" : "Head", version);
  }
  return response;
}

Result<void> add_parts(const Call& call, const ObjectVersion& version, XmlWriter& xml) {
  const auto count_in = [&call](std::string_view header, size_t fallback) {
    return call.header(header).empty() ? fallback : parse_integer<size_t>(call.header(header));
  };
  const auto limit = count_in("x-amz-max-parts", kMaxPartsShown);
  const auto after = count_in("x-amz-part-number-marker", 0);
  if (!limit || !after) {
    return invalid("the part limit and marker must be counts");
  }
  if (!shows_parts(version)) return {};
  const std::vector<PartInfo>& parts = version.parts;
  const auto checksum = checksum_of(version);
  xml.open("ObjectParts").number("PartsCount", parts.size());
  xml.number("PartNumberMarker", *after).number("MaxParts", *limit);
  size_t last = *after;
  for (size_t i = 0, shown = 0; i < parts.size() && shown < *limit; ++i) {
    if (parts[i].number <= *after) continue;
    ++shown;
    last = parts[i].number;
    xml.open("Part").number("PartNumber", last).number("Size", parts[i].size_bytes);
    if (checksum && !checksum->part_digests.empty()) {
      xml.add(checksum_element(checksum->scheme.kind), to_base64(checksum->part_digests[i]));
    }
    xml.close();
  }
  xml.number("NextPartNumberMarker", last);
  xml.flag("IsTruncated", !parts.empty() && last < parts.back().number).close();
  return {};
}

Result<void> add_attribute(const Call& call, std::string_view name, const ObjectVersion& version,
                           XmlWriter& xml) {
  if (name == "ObjectParts") return add_parts(call, version, xml);
  if (name == "ETag") {
    xml.add("ETag", value_of(version.user, keys::kEtag));
  } else if (name == "ObjectSize") {
    xml.number("ObjectSize", version.size_bytes);
  } else if (name == "StorageClass") {
    xml.add("StorageClass", storage_class_of(version.user));
  } else if (name != "Checksum") {
    return invalid(
        "x-amz-object-attributes lists some of ETag, Checksum, ObjectParts, StorageClass "
        "and ObjectSize");
  } else if (const auto checksum = checksum_of(version)) {
    xml.open("Checksum").add(checksum_element(checksum->scheme.kind), to_base64(checksum->digest));
    xml.add("ChecksumType", checksum->scheme.type()).close();
  }
  return {};
}

Reply serve_attributes(Context& context, const Call& call) {
  XLFS_TRY(call.authorize({"s3:GetObject", call.bucket, call.key, call.parameter("versionId")}));
  const auto id = XLFS_TRY(version_parameter(call));
  XLFS_TRY(context.fence.settle({call.bucket, call.key}));
  auto opened = XLFS_TRY(context.store.open(call.bucket, call.key, id));
  if (opened->version.delete_marker) return refuse_delete_marker(context, call, opened->version);
  opened = XLFS_TRY(with_customer_key(call.request, kCustomerHeaders, opened));
  const ObjectVersion& version = opened->version;
  // Some clients send one header for each attribute.
  std::set<std::string_view> names;
  for (const auto& [header, list] : call.request.headers) {
    if (to_lower(header) != "x-amz-object-attributes") continue;
    for (const std::string_view name : split(list, ',')) names.insert(trim(name));
  }
  if (names.empty()) names.emplace();
  XmlWriter xml("GetObjectAttributesResponse");
  for (const std::string_view name : names) XLFS_TRY(add_attribute(call, name, version, xml));
  http::Response response = xml.response();
  identify_version(version, response.headers);
  if (!XLFS_TRY(check_conditions(call, "", version))) response.status = 304;
  return response;
}

}  // namespace

Reply get_object(Context& context, Call& call) {
  Reply served = hide_absence(call, serve_object(context, call));
  if (!call.request.headers.has(kCheckReady)) return served;
  // MinIO holds back a delete marker until it gets this header. xlfs takes versions in any order.
  http::Response response =
      served ? served.take() : error_response(served.error(), ErrorFormat::kXml, call.request.path);
  response.headers.add(kReady, "true");
  return response;
}

Reply get_attributes(Context& context, Call& call) {
  return hide_absence(call, serve_attributes(context, call));
}

}  // namespace xlfs::s3
