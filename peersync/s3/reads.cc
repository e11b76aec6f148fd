#include "engine/base/text.h"
#include "engine/meta/replication_marks.h"
#include "engine/metadata_keys.h"
#include "peersync/api/xml.h"
#include "peersync/auth/crypto.h"
#include "peersync/s3/part_streams.h"
#include "peersync/s3/request_fields.h"

namespace xlfs::s3 {
namespace {

Error no_such_key() {
  return {ErrorCode::kNotFound, "there is no such key"};
}

http::Parameters tags_of(const ObjectVersion& version) {
  return http::parse_query(value_of(version.user, kTagsKey)).value_or(http::Parameters());
}

void describe_version(Context& context, const Call& call, const ObjectVersion& version,
                      http::Headers& headers) {
  headers.add("Last-Modified", http::format_date(version.stamp));
  if (!version.id.is_nil()) headers.add("x-amz-version-id", version.id.str());
  const std::string_view state = context.replication_state(call.bucket, call.key, version);
  if (!state.empty()) headers.add(marks::kUserStatus, state);
  if (version.delete_marker) {
    headers.add("x-amz-delete-marker", "true");
    return;
  }
  headers.add("ETag", quoted_etag(version.user));
  headers.add("Accept-Ranges", "bytes");
  for (const auto& [key, value] : version.user) {
    if (!is_client_field(key) && key != "x-amz-storage-class") continue;
    headers.add(to_lower(key), http::is_valid_field(key, value)
                                   ? value
                                   : concat("=?UTF-8?B?", to_base64(value), "?="));
  }
  if (!headers.has(keys::kContentType)) headers.add(keys::kContentType, "application/octet-stream");
  if (const size_t count = tags_of(version).size())
    headers.add("x-amz-tagging-count", concat(count));
  constexpr std::string_view kOverride = "response-";
  for (const auto& [name, value] : call.request.query) {
    if (name.starts_with(kOverride)) headers.set(name.substr(kOverride.size()), value);
  }
}

Result<http::ByteRange> range_of_part(std::string_view number, const ObjectVersion& version,
                                      http::Headers& headers) {
  // What was uploaded whole is one part to a client, however it is stored.
  const bool multipart = value_of(version.user, keys::kEtag).find('-') != std::string_view::npos;
  const size_t count = multipart ? version.parts.size() : 1;
  const size_t wanted = parse_integer<size_t>(number).value_or(0);
  if (wanted < 1 || wanted > count) {
    return api_error(ApiCode::kInvalidPartNumber, concat("the object has ", count, " parts"));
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
    const auto range = XLFS_TRY(range_of_part(call.parameter("partNumber"), version, headers));
    return range.size_bytes == 0 ? whole : range;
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

Reply serve_object(Context& context, const Call& call) {
  const auto id = XLFS_TRY(version_parameter(call));
  XLFS_TRY(context.fence.settle({call.bucket, call.key}));
  const auto opened = XLFS_TRY(context.store.open(call.bucket, call.key, id));
  const ObjectVersion& version = opened->version;
  if (version.delete_marker && call.key.ends_with('/')) return no_such_key();

  http::Response response;
  if (version.delete_marker) {
    response =
        error_response(id ? api_error(ApiCode::kMethodNotAllowed, "this version is a delete marker")
                          : no_such_key(),
                       ErrorFormat::kXml, call.request.path);
  }
  describe_version(context, call, version, response.headers);
  if (version.delete_marker) return response;
  if (!XLFS_TRY(check_conditions(call, "", version))) {
    response.status = 304;
    return response;
  }

  const auto partial = XLFS_TRY(wanted_range(call, version, response.headers));
  const http::ByteRange range = partial.value_or(http::ByteRange{0, version.size_bytes});
  if (partial) {
    response.status = 206;
    response.headers.add("Content-Range",
                         concat("bytes ", range.offset, '-', range.offset + range.size_bytes - 1,
                                '/', version.size_bytes));
  }
  // The first block is read now, while a failure can still become a proper error reply.
  const auto reader = std::make_shared<PartsReader>(opened->parts, range);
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
  return response;
}

}  // namespace

Reply get_object(Context& context, Call& call) {
  auto served = serve_object(context, call);
  if (!call.request.headers.has(kCheckReady)) return served;
  // MinIO holds a delete marker back until it hears this. Here they may come in any order.
  http::Response response =
      served ? served.take() : error_response(served.error(), ErrorFormat::kXml, call.request.path);
  response.headers.add(kReady, "true");
  return response;
}

Reply get_tags(Context& context, Call& call) {
  const auto id = XLFS_TRY(version_parameter(call));
  XLFS_TRY(context.fence.settle({call.bucket, call.key}));
  const ObjectVersion version = XLFS_TRY(context.store.stat(call.bucket, call.key, id));
  if (version.delete_marker) return no_such_key();
  XmlWriter xml("Tagging");
  xml.open("TagSet");
  for (const auto& [key, value] : tags_of(version)) {
    xml.open("Tag").add("Key", key).add("Value", value).close();
  }
  return xml.response();
}

}  // namespace xlfs::s3
