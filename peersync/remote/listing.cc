#include "peersync/remote/listing.h"

#include "engine/api/metadata_keys.h"
#include "engine/base/time_format.h"
#include "peersync/http/syntax.h"
#include "peersync/protocol/object_headers.h"

namespace xlfs::remote {
namespace {

Error bad_listing(std::string_view fault) {
  return Error(ErrorCode::kCorrupt, "the store sent a listing ", fault);
}

// Whether a name below a prefix is that of a mount's own object, which is there only for a moment.
bool is_scratch_name(std::string_view prefix, std::string_view name) {
  return (prefix.ends_with('/') && name.starts_with(keys::kRecordPrefix)) ||
         name.find(concat('/', keys::kRecordPrefix)) != name.npos;
}

}  // namespace

S3Request listing_request(std::string_view bucket, std::string_view prefix) {
  return {.bucket = std::string(bucket),
          .query = {{"list-type", "2"}, {"encoding-type", "url"}, {"prefix", std::string(prefix)}}};
}

Result<std::string> listed_name(const XmlElement& root, std::string_view listed,
                                std::string_view prefix) {
  const bool is_encoded = root.text_of("EncodingType") == "url";
  const auto key = is_encoded ? http::decode_component(listed) : std::string(listed);
  if (!key || !key->starts_with(prefix)) return bad_listing("with a key that was not asked for");
  return key->substr(prefix.size());
}

Result<RemoteObject> listed_object(const XmlElement& element) {
  const auto size_bytes = parse_integer<int64_t>(trim(element.text_of("Size")));
  if (!size_bytes || *size_bytes < 0) return bad_listing("without an object's size");
  RemoteObject object{static_cast<uint64_t>(*size_bytes),
                      parse_rfc3339(trim(element.text_of("LastModified"))).value_or(Timestamp()),
                      std::string(s3::unquoted(element.text_of("ETag")))};
  object.is_archived = is_archive_class(element.text_of("StorageClass"));
  if (const XmlElement* metadata = element.find("UserMetadata")) {
    http::Headers headers;
    for (const XmlElement& field : metadata->children) headers.add(field.name, field.text);
    object.set_fields(headers);
  }
  return object;
}

Result<Listing> parse_listing(std::string_view document, std::string_view prefix) {
  const auto root = parse_xml(document, "ListBucketResult");
  if (!root) return bad_listing("that is not S3's; check that the URL is that of its S3 API");
  Listing listing;
  for (const XmlElement& element : root->children) {
    const bool is_object = element.name == "Contents";
    if (!is_object && element.name != "CommonPrefixes") continue;
    std::string name =
        XLFS_TRY(listed_name(*root, element.text_of(is_object ? "Key" : "Prefix"), prefix));
    if (is_scratch_name(prefix, name)) continue;
    if (is_archive_class(element.text_of("StorageClass"))) listing.archived.push_back(name);
    const size_t slash = name.find('/');
    if (slash != std::string::npos) {
      listing.entries.emplace(name.substr(0, slash + 1), nullptr);
    } else if (is_object) {
      RemoteObject object = XLFS_TRY(listed_object(element));
      object.modified = std::chrono::floor<std::chrono::seconds>(object.modified);
      listing.entries.insert_or_assign(std::move(name),
                                       std::make_shared<const RemoteObject>(std::move(object)));
    }
  }
  if (trim(root->text_of("IsTruncated")) == "true") {
    listing.next_token = root->text_of("NextContinuationToken");
    if (listing.next_token.empty()) return bad_listing("that breaks off; it needs ListObjectsV2");
  }
  return listing;
}

Result<void> S3Lister::list_deeply(S3Request request,
                                   const std::function<bool(const Listing&)>& visit) {
  for (const std::string prefix = request.query["prefix"];;) {
    const Listing page = XLFS_TRY(parse_listing(XLFS_TRY(client_.call(request)).body, prefix));
    if (!visit(page) || page.next_token.empty()) return {};
    if (std::exchange(request.query["continuation-token"], page.next_token) == page.next_token) {
      return bad_listing("without end");
    }
  }
}

Result<bool> S3Lister::has_any(std::string_view bucket, std::string_view prefix) {
  S3Request request = listing_request(bucket, prefix);
  request.query["max-keys"] = "2";
  bool is_empty = true;
  XLFS_TRY(
      list_deeply(request, [&](const Listing& page) { return is_empty = page.entries.empty(); }));
  return !is_empty;
}

Result<std::vector<std::string>> S3Lister::archived_below(std::string_view bucket,
                                                          std::string_view prefix) {
  std::vector<std::string> found;
  XLFS_TRY(list_deeply(listing_request(bucket, prefix), [&](const Listing& page) {
    for (const std::string& name : page.archived) found.push_back(concat(prefix, name));
    return true;
  }));
  return found;
}

Result<ObjectPtr> S3Lister::describe(std::string_view bucket, std::string_view key,
                                     std::string_view version_id) {
  S3Request request{.method = "HEAD", .bucket = std::string(bucket), .key = std::string(key)};
  if (!version_id.empty()) request.query["versionId"] = version_id;
  const auto reply = client_.call(request);
  if (reply) return object_from_reply(*reply);
  if (!reply.is(ErrorCode::kInvalidArgument) || !version_id.empty()) return reply.error();
  // Only a listing describes an object that is encrypted with a client's own key (SSE-C).
  const ObjectPtr listed = XLFS_TRY(list(bucket, key, {.limit = 1})).entries[""];
  if (!listed) return reply.error();
  RemoteObject object = *listed;
  if (!object.fields) object.set_fields({});
  object.is_encrypted = true;
  return std::make_shared<const RemoteObject>(std::move(object));
}

Result<Listing> S3Lister::list(std::string_view bucket, std::string_view prefix, const Page& page) {
  S3Request request = listing_request(bucket, prefix);
  request.query.insert({{"delimiter", "/"}, {"max-keys", concat(page.limit)}});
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
