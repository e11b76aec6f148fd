#include "peersync/remote/listing.h"

#include "engine/base/time_format.h"
#include "peersync/http/syntax.h"
#include "peersync/protocol/object_headers.h"
#include "peersync/protocol/xml.h"

namespace xlfs::remote {
namespace {

Error bad_listing(std::string_view fault) {
  return Error(ErrorCode::kCorrupt, "the store sent a listing ", fault);
}

Result<ObjectPtr> listed_object(const XmlElement& element) {
  const auto size_bytes = parse_integer<int64_t>(trim(element.text_of("Size")));
  if (!size_bytes || *size_bytes < 0) return bad_listing("without an object's size");
  const auto modified = parse_rfc3339(trim(element.text_of("LastModified")));
  RemoteObject object{static_cast<uint64_t>(*size_bytes),
                      std::chrono::floor<std::chrono::seconds>(modified.value_or(Timestamp())),
                      std::string(s3::unquoted(element.text_of("ETag")))};
  if (const XmlElement* metadata = element.find("UserMetadata")) {
    http::Headers headers;
    for (const XmlElement& field : metadata->children) headers.add(field.name, field.text);
    object.set_fields(headers);
  }
  return std::make_shared<const RemoteObject>(std::move(object));
}

}  // namespace

Result<Listing> parse_listing(std::string_view document, std::string_view prefix) {
  const auto root = parse_xml(document, "ListBucketResult");
  if (!root) return bad_listing("that is not S3's; check that the URL is that of its S3 API");
  const bool is_encoded = root->text_of("EncodingType") == "url";
  Listing listing;
  for (const XmlElement& element : root->children) {
    const bool is_object = element.name == "Contents";
    if (!is_object && element.name != "CommonPrefixes") continue;
    const std::string_view listed = element.text_of(is_object ? "Key" : "Prefix");
    const auto key = is_encoded ? http::decode_component(listed) : std::string(listed);
    if (!key || !key->starts_with(prefix)) return bad_listing("with a key that was not asked for");
    std::string name = key->substr(prefix.size());
    const size_t slash = name.find('/');
    if (slash != std::string::npos) {
      listing.entries.emplace(name.substr(0, slash + 1), nullptr);
    } else if (is_object) {
      listing.entries.insert_or_assign(std::move(name), XLFS_TRY(listed_object(element)));
    }
  }
  if (trim(root->text_of("IsTruncated")) == "true") {
    listing.next_token = root->text_of("NextContinuationToken");
    if (listing.next_token.empty()) return bad_listing("that breaks off; it needs ListObjectsV2");
  }
  return listing;
}

Result<bool> Lister::has_any(std::string_view bucket, std::string_view prefix) {
  S3Request request{.bucket = std::string(bucket),
                    .query = {{"list-type", "2"},
                              {"encoding-type", "url"},
                              {"prefix", std::string(prefix)},
                              {"max-keys", "2"}}};
  for (;;) {
    const Listing page = XLFS_TRY(parse_listing(XLFS_TRY(client_.call(request)).body, prefix));
    if (!page.entries.empty() || page.next_token.empty()) return !page.entries.empty();
    if (std::exchange(request.query["continuation-token"], page.next_token) == page.next_token) {
      return bad_listing("without end");
    }
  }
}

Result<Listing> Lister::list(std::string_view bucket, std::string_view prefix, const Page& page) {
  S3Request request{.bucket = std::string(bucket),
                    .query = {{"list-type", "2"},
                              {"delimiter", "/"},
                              {"encoding-type", "url"},
                              {"prefix", std::string(prefix)},
                              {"max-keys", concat(page.limit)}}};
  if (!page.after.empty()) request.query["start-after"] = concat(prefix, page.after);
  if (!page.token.empty()) request.query["continuation-token"] = page.token;
  const auto ask = [&]() -> Result<Listing> {
    Listing listing = XLFS_TRY(parse_listing(XLFS_TRY(client_.call(request)).body, prefix));
    if (!page.token.empty() && listing.next_token == page.token) return bad_listing("without end");
    return listing;
  };
  if (!asks_for_metadata_) return ask();

  request.query["metadata"] = "true";
  Result<Listing> listing = ask();
  // MinIO makes element names of any metadata, so one odd object can spoil a page.
  const bool is_spoilt = listing.is(ErrorCode::kCorrupt);
  if (!is_spoilt && !listing.is(ErrorCode::kUnsupported, ErrorCode::kInvalidArgument)) {
    return listing;
  }
  request.query.erase("metadata");
  listing = ask();
  if (listing && !is_spoilt) asks_for_metadata_ = false;
  return listing;
}

}  // namespace xlfs::remote
