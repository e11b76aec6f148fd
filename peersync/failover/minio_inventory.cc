// The part of inventory.h that reads a MinIO site through S3.

#include "engine/api/metadata_keys.h"
#include "engine/base/digest.h"
#include "engine/base/time_format.h"
#include "engine/meta/replication_marks.h"
#include "engine/meta/version_name.h"
#include "peersync/failover/inventory.h"
#include "peersync/http/syntax.h"
#include "peersync/protocol/object_headers.h"
#include "peersync/protocol/xml.h"

namespace xlfs {
namespace {

// This many versions, with their metadata, must stay within the limits of parse_xml().
constexpr size_t kVersionsPerRequest = 250;

Error unreadable_listing() {
  return Error(ErrorCode::kCorrupt, "the peer's listing cannot be read");
}

Result<std::string> decode_key(std::string_view text) {
  auto key = http::decode_component(text);
  if (!key) return unreadable_listing();
  return std::move(*key);
}

Result<VersionSummary> read_version(const XmlElement& element) {
  Metadata user;
  if (const XmlElement* fields = element.find("UserMetadata")) {
    for (const XmlElement& field : fields->children) user[to_lower(field.name)] = field.text;
  }
  user.emplace(keys::kTagging, element.text_of("UserTags"));
  const auto stamp = parse_rfc3339(element.text_of("LastModified"));
  if (!stamp) return unreadable_listing();
  return VersionSummary{.id = XLFS_TRY(s3::parse_version_id(element.text_of("VersionId"))),
                        .stamp = *stamp,
                        .delete_marker = element.name == "DeleteMarker",
                        .size_bytes = parse_integer<uint64_t>(element.text_of("Size")).value_or(0),
                        .etag = std::string(s3::unquoted(element.text_of("ETag"))),
                        .metadata = portable_metadata(user)};
}

class MinioInventory : public KeyInventory {
 public:
  MinioInventory(PeerClient& peer, InventoryOptions options)
      : peer_(peer), options_(std::move(options)) {}

  Result<BucketList> buckets() override {
    const auto reply = XLFS_TRY(peer_.call({.path = "/", .cancelled = options_.cancelled}));
    const XmlElement root = XLFS_TRY(parse_xml(reply.body, "ListAllMyBucketsResult"));
    BucketList list;
    if (const XmlElement* buckets = root.find("Buckets")) {
      for (const XmlElement& bucket : buckets->children) {
        list.names.emplace_back(bucket.text_of("Name"));
      }
    }
    return list;
  }

  Result<std::vector<KeySummary>> page(const std::string& bucket,
                                       const std::string& after) override {
    std::vector<KeySummary> keys = XLFS_TRY(list(bucket, "", after));
    for (KeySummary& key : keys) XLFS_TRY(add_digests(bucket, key));
    return keys;
  }

  Result<KeySummary> one(const std::string& bucket, const std::string& key) override {
    auto keys = list(bucket, key, "");
    // A name that MinIO refuses is one that it does not hold.
    if (!keys &&
        !keys.is(ErrorCode::kInvalidName, ErrorCode::kInvalidArgument, ErrorCode::kNameTooLong)) {
      return keys.error();
    }
    if (!keys || keys->empty() || keys->front().key != key) return KeySummary{key};
    KeySummary& summary = keys->front();
    for (VersionSummary& version : summary.versions) {
      const auto reply = XLFS_TRY(peer_.send(request_for("HEAD", bucket, key, version.id)));
      for (const char* header :
           {"X-Amz-Replication-Status", "X-Minio-Replication-DeleteMarker-Status",
            "X-Minio-Replication-Delete-Status"}) {
        const std::string_view status = reply.headers.get(header);
        version.is_owed = version.is_owed || status == marks::kPending || status == marks::kFailed;
      }
    }
    XLFS_TRY(add_digests(bucket, summary));
    return std::move(summary);
  }

 private:
  // Gives each key with all of its versions, and at least one key unless there is none.
  Result<std::vector<KeySummary>> list(const std::string& bucket, const std::string& prefix,
                                       const std::string& after) {
    http::Query query = {{"versions", ""},         {"metadata", "true"},
                         {"encoding-type", "url"}, {"max-keys", concat(kVersionsPerRequest)},
                         {"prefix", prefix},       {"key-marker", after}};
    std::vector<KeySummary> keys;
    for (;;) {
      const auto reply =
          peer_.call({.path = '/' + bucket, .query = query, .cancelled = options_.cancelled});
      if (reply.is(ErrorCode::kNoSuchBucket)) return keys;
      if (!reply) return reply.error();
      const XmlElement root = XLFS_TRY(parse_xml(reply->body, "ListVersionsResult"));
      for (const XmlElement& element : root.children) {
        if (element.name != "Version" && element.name != "DeleteMarker") continue;
        std::string key = XLFS_TRY(decode_key(element.text_of("Key")));
        if (key == after) continue;
        if (keys.empty() || keys.back().key != key) keys.push_back({std::move(key)});
        keys.back().versions.push_back(XLFS_TRY(read_version(element)));
      }
      if (root.text_of("IsTruncated") != "true") return keys;
      if (keys.size() > 1) {
        keys.pop_back();
        return keys;
      }
      const http::Query asked = query;
      query["key-marker"] = XLFS_TRY(decode_key(root.text_of("NextKeyMarker")));
      query["version-id-marker"] = root.text_of("NextVersionIdMarker");
      if (query == asked) return unreadable_listing();
    }
  }

  http::ClientRequest request_for(const char* method, const std::string& bucket,
                                  const std::string& key, const VersionId& id) const {
    http::ClientRequest request{.method = method,
                                .path = concat('/', bucket, '/', key),
                                .query = {{"versionId", version_name(id)}},
                                .cancelled = options_.cancelled};
    // Without this header, MinIO would fetch what it lacks from this very site.
    request.headers.set(s3::kProxyRequest, "false");
    return request;
  }

  Result<void> add_digests(const std::string& bucket, KeySummary& key) {
    for (VersionSummary& version : key.versions) {
      if (!options_.deep || version.delete_marker) continue;
      Digest digest(Digest::Kind::kSha256);
      http::ClientRequest request = request_for("GET", bucket, key.key, version.id);
      request.sink = [&digest](std::string_view bytes) {
        digest.update(bytes);
        return Result<void>();
      };
      if (XLFS_TRY(peer_.send(std::move(request))).ok()) version.bytes = digest.finish();
    }
    return {};
  }

  PeerClient& peer_;
  const InventoryOptions options_;
};

}  // namespace

std::unique_ptr<KeyInventory> minio_inventory(PeerClient& peer, InventoryOptions options) {
  return std::make_unique<MinioInventory>(peer, std::move(options));
}

}  // namespace xlfs
