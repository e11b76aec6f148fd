#include "engine/api/metadata_keys.h"
#include "peersync/protocol/xml.h"
#include "peersync/s3/request_fields.h"

namespace xlfs::s3 {
namespace {

bool is_visible(const ListEntry& entry) {
  const bool tombstone = entry.version && entry.version->delete_marker && entry.key.ends_with('/');
  return !tombstone && !entry.key.starts_with(keys::kRecordPrefix);
}

// Reads on past what clients may not see, so that a page is full unless it is the last.
Result<ListPage> visible_page(StoreHistory& store, ListQuery query, size_t size) {
  ListPage visible;
  query.limit = size + 1;
  for (bool more = true; more && visible.entries.size() <= size;) {
    ListPage page = XLFS_TRY(store.list(query));
    more = page.truncated && !page.entries.empty();
    for (ListEntry& entry : page.entries) {
      query.after_key = entry.key;
      query.after_version.reset();
      if (query.all_versions && entry.version) query.after_version = entry.version->id;
      if (is_visible(entry)) visible.entries.push_back(std::move(entry));
    }
    query.limit = std::max<size_t>(query.limit, 256);
  }
  visible.truncated = size > 0 && visible.entries.size() > size;
  visible.entries.resize(std::min(visible.entries.size(), size));
  return visible;
}

// Whether a field can be an element of its own name, and come out of a parser unchanged.
bool fits_xml(std::string_view name, std::string_view value) {
  return to_lower(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") ==
             std::string::npos &&
         printable(value) == value;
}

// One page of any of the three listings, and the XML that they share.
class Listing {
 public:
  Listing(const Call& call, std::string_view root)
      : xml(root), call_(call), encode_(call.parameter("encoding-type") == "url") {}

  Result<void> load(Context& context, ListQuery query) {
    if (!encode_ && !call_.parameter("encoding-type").empty()) {
      return invalid("the only encoding-type is url");
    }
    query.bucket = call_.bucket;
    query.prefix = call_.parameter("prefix");
    query.delimiter = call_.parameter("delimiter");
    const size_t size = XLFS_TRY(page_size(call_, "max-keys"));
    XLFS_TRY(context.fence.settle({query.bucket, query.prefix, true}));
    page = XLFS_TRY(visible_page(context.store, query, size));
    owner_ = context.store.deployment_id().str();

    xml.add("Name", query.bucket).number("MaxKeys", size).flag("IsTruncated", page.truncated);
    add_name("Prefix", query.prefix);
    if (!query.delimiter.empty()) add_name("Delimiter", query.delimiter);
    if (encode_) xml.add("EncodingType", "url");
    return {};
  }

  void add_name(std::string_view element, std::string_view name) {
    xml.add(element, encode_ ? http::encode_path(name) : std::string(name));
  }

  http::Response finish(bool with_versions, bool with_owner) {
    for (const ListEntry& entry : page.entries) {
      if (entry.version) add_entry(entry, with_versions, with_owner);
    }
    for (const ListEntry& entry : page.entries) {
      if (entry.version) continue;
      xml.open("CommonPrefixes");
      add_name("Prefix", entry.key);
      xml.close();
    }
    return xml.response();
  }

  XmlWriter xml;
  ListPage page;

 private:
  void add_entry(const ListEntry& entry, bool with_versions, bool with_owner) {
    const ObjectVersion& version = *entry.version;
    xml.open(!with_versions ? "Contents" : version.delete_marker ? "DeleteMarker" : "Version");
    add_name("Key", entry.key);
    if (with_versions) {
      xml.add("VersionId", format_version_id(version.id)).flag("IsLatest", entry.is_current);
    }
    xml.add("LastModified", format_listing_time(version.stamp));
    if (!version.delete_marker) {
      xml.add("ETag", quoted_etag(version.user)).number("Size", version.size_bytes);
      xml.add("StorageClass", storage_class_of(version.user));
    }
    if (with_owner) xml.open("Owner").add("ID", owner_).add("DisplayName", "xlfs").close();
    if (call_.parameter("metadata") == "true" && !version.delete_marker) {
      add_metadata(entry, with_versions ? format_version_id(version.id) : "");
    }
    xml.close();
  }

  // Adds MinIO's UserMetadata, with all fields or none, so a client knows when it needs a HEAD.
  void add_metadata(const ListEntry& entry, std::string_view version_id) {
    if (!call_.may(Access{"s3:GetObject", call_.bucket, entry.key, version_id})) return;
    for (const auto& [name, value] : entry.version->user) {
      if (is_client_field(name) && !fits_xml(name, value)) return;
    }
    xml.open("UserMetadata");
    for (const auto& [name, value] : entry.version->user) {
      if (is_client_field(name)) xml.add(name, value);
    }
    xml.close();
  }

  const Call& call_;
  const bool encode_;
  std::string owner_;
};

Reply list_with_token(Context& context, Call& call) {
  const std::string_view token = call.parameter("continuation-token");
  const std::string_view start = call.parameter("start-after");
  const auto after = token.empty() ? std::optional<std::string>(start) : from_hex(token);
  if (!after) return invalid("the continuation token is not valid");
  Listing listing(call, "ListBucketResult");
  XLFS_TRY(listing.load(context, {.after_key = *after}));
  listing.xml.number("KeyCount", listing.page.entries.size());
  if (!start.empty()) listing.add_name("StartAfter", start);
  if (!token.empty()) listing.xml.add("ContinuationToken", token);
  if (listing.page.truncated) {
    listing.xml.add("NextContinuationToken", to_hex(listing.page.entries.back().key));
  }
  return listing.finish(false, call.parameter("fetch-owner") == "true");
}

}  // namespace

Reply list_objects(Context& context, Call& call) {
  if (call.parameter("list-type") == "2") return list_with_token(context, call);
  Listing listing(call, "ListBucketResult");
  XLFS_TRY(listing.load(context, {.after_key = std::string(call.parameter("marker"))}));
  listing.add_name("Marker", call.parameter("marker"));
  if (listing.page.truncated) listing.add_name("NextMarker", listing.page.entries.back().key);
  return listing.finish(false, true);
}

Reply list_versions(Context& context, Call& call) {
  ListQuery query{.after_key = std::string(call.parameter("key-marker")), .all_versions = true};
  const std::string_view after_version = call.parameter("version-id-marker");
  if (!after_version.empty()) query.after_version = XLFS_TRY(parse_version_id(after_version));
  Listing listing(call, "ListVersionsResult");
  XLFS_TRY(listing.load(context, query));
  listing.add_name("KeyMarker", query.after_key);
  listing.xml.add("VersionIdMarker", after_version);
  if (listing.page.truncated) {
    const ListEntry& last = listing.page.entries.back();
    listing.add_name("NextKeyMarker", last.key);
    if (last.version) listing.xml.add("NextVersionIdMarker", format_version_id(last.version->id));
  }
  return listing.finish(true, true);
}

}  // namespace xlfs::s3
