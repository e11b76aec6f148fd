// This site's side of inventory.h.

#include "engine/api/metadata_keys.h"
#include "engine/base/codec.h"
#include "engine/base/digest.h"
#include "engine/meta/object_lock.h"
#include "engine/meta/replication_marks.h"
#include "engine/read/ciphertext.h"
#include "peersync/failover/inventory.h"
#include "peersync/http/syntax.h"
#include "peersync/protocol/object_headers.h"
#include "peersync/replication/wire/bucket_removal.h"

namespace xlfs {
namespace {

constexpr size_t kVersionsPerPage = 1000;
constexpr uint64_t kBytesPerDeepPage = 256 * kMiB;

Metadata as_minio_has_it(const ObjectVersion& version) {
  Metadata user = version.user;
  for (const std::string_view key : split(value_of(version.system, keys::kInherited), ',')) {
    user.erase(std::string(key));
  }
  return user;
}

std::string whole_metadata(const ObjectVersion& version) {
  Encoder out;
  out.bytes(portable_metadata(version.user));
  for (const auto& [name, value] : version.user) {
    if (s3::is_client_field(name)) out.bytes(to_lower(name)).bytes(value);
  }
  for (const std::string_view key : {keys::kXattrs, keys::kDevice, keys::kName}) {
    out.bytes(value_of(version.system, key));
  }
  return sha256(out.str());
}

class LocalInventory : public KeyInventory {
 public:
  LocalInventory(LocalStore& store, Replicator& replicator, const Uuid& peer, bool peer_is_xlfs,
                 InventoryOptions options)
      : store_(store),
        replicator_(replicator),
        peer_(peer),
        peer_is_xlfs_(peer_is_xlfs),
        options_(std::move(options)) {}

  Result<BucketList> buckets() override {
    BucketList list{.owes_any = !link().caught_up};
    for (BucketInfo& bucket : XLFS_TRY(store_.buckets())) {
      if (bucket.document(kRemovedByPeerSetting).empty()) list.names.push_back(bucket.name);
    }
    return list;
  }

  Result<std::vector<KeySummary>> page(const std::string& bucket,
                                       const std::string& after) override {
    const PeerStatus status = link();
    std::vector<KeySummary> keys;
    size_t versions = 0;
    uint64_t bytes = 0;
    const auto visit = [&](std::string_view key, std::span<const ObjectVersion> entries) {
      KeySummary summary = summarise(status, bucket, key, entries);
      for (const VersionSummary& version : summary.versions) bytes += version.size_bytes;
      versions += summary.versions.size();
      if (!summary.versions.empty()) keys.push_back(std::move(summary));
      return versions < kVersionsPerPage && (!options_.deep || bytes < kBytesPerDeepPage);
    };
    const Result<void> walked = store_.walk(bucket, "", after, visit);
    if (!walked && !walked.is(ErrorCode::kNoSuchBucket)) return walked.error();
    for (KeySummary& key : keys) XLFS_TRY(add_digests(bucket, key));
    return keys;
  }

  Result<KeySummary> one(const std::string& bucket, const std::string& key) override {
    const PeerStatus status = link();
    const auto entries = store_.entries(bucket, key);
    if (entries.is(ErrorCode::kNoSuchBucket)) return KeySummary{key};
    if (!entries) return entries.error();
    KeySummary summary = summarise(status, bucket, key, *entries);
    XLFS_TRY(add_digests(bucket, summary));
    return summary;
  }

 private:
  PeerStatus link() {
    for (PeerStatus& status : replicator_.statuses()) {
      if (status.deployment_id == peer_) return std::move(status);
    }
    return {.caught_up = true};
  }

  // A version's mark is written some time after it arrives, and a walk sends versions with no mark.
  bool is_owed(const PeerStatus& status, std::string_view bucket, std::string_view key,
               const ObjectVersion& version) {
    if (status.walking) return true;
    return marks::is_owed(version, std::span(&peer_, 1), bucket) &&
           (marks::is_hidden(version) ||
            replicator_.replication_state(bucket, key, version) != marks::kCompleted);
  }

  KeySummary summarise(const PeerStatus& status, std::string_view bucket, std::string_view key,
                       std::span<const ObjectVersion> entries) {
    KeySummary summary{std::string(key)};
    if (key.starts_with(peer_is_xlfs_ ? keys::kKeptPrefix : keys::kRecordPrefix)) return summary;
    bool is_replaced = false;
    for (const ObjectVersion& entry : entries) {
      // Each site keeps a replaced checkpoint for as long as its own readers need it.
      if (peer_is_xlfs_ && is_replaced && entry.system.contains(keys::kCheckpoint)) continue;
      if (!marks::is_hidden(entry)) is_replaced = entry.system.contains(keys::kReplaces);
      // MinIO removes a directory marker outright.
      const bool is_tombstone = !peer_is_xlfs_ && key.ends_with('/') && entry.delete_marker;
      summary.versions.push_back(
          {.id = entry.id,
           .stamp = peer_is_xlfs_ ? entry.stamp
                                  : std::chrono::floor<std::chrono::milliseconds>(entry.stamp),
           .delete_marker = entry.delete_marker,
           .size_bytes = entry.size_bytes,
           .etag = std::string(value_of(entry.user, keys::kEtag)),
           .metadata =
               peer_is_xlfs_ ? whole_metadata(entry) : portable_metadata(as_minio_has_it(entry)),
           .is_removed = is_tombstone || marks::is_hidden(entry),
           .is_owed = is_owed(status, bucket, key, entry)});
    }
    return summary;
  }

  Result<std::string> digest_of(const std::string& bucket, const std::string& key,
                                const VersionId& id) {
    const auto version = as_ciphertext(XLFS_TRY(store_.open(bucket, key, id)));
    Digest digest(Digest::Kind::kSha256);
    std::string block;
    for (const PartPtr& part : version->parts) {
      for (uint64_t offset = 0; offset < part->size_bytes(); offset += block.size()) {
        if (options_.cancelled()) return Error(ErrorCode::kUnavailable, "it was stopped");
        block.resize(std::min(kBlockBytes, part->size_bytes() - offset));
        XLFS_TRY(part->read(offset, block));
        digest.update(block);
      }
    }
    return digest.finish();
  }

  Result<void> add_digests(const std::string& bucket, KeySummary& key) {
    for (VersionSummary& version : key.versions) {
      if (!options_.deep || version.delete_marker || version.is_removed) continue;
      if (auto digest = digest_of(bucket, key.key, version.id)) version.bytes = digest.take();
    }
    if (!options_.cancelled()) return {};
    return Error(ErrorCode::kUnavailable, "the comparison was stopped");
  }

  LocalStore& store_;
  Replicator& replicator_;
  const Uuid peer_;
  const bool peer_is_xlfs_;
  const InventoryOptions options_;
};

}  // namespace

std::string portable_metadata(const Metadata& user) {
  Metadata fields;
  for (const auto& [given, value] : user) {
    std::string name = to_lower(given);
    // MinIO makes up a type for an object that has none.
    const bool is_type = name == keys::kContentType && !value.ends_with("/octet-stream");
    if (!value.empty() && (is_type || name.starts_with("x-amz-meta-"))) fields[name] = value;
  }
  Encoder out;
  for (const auto& [name, value] : fields) out.bytes(name).bytes(value);
  const auto tags = http::parse_query(value_of(user, keys::kTagging));
  out.bytes(http::format_query(tags.value_or(http::Parameters()))).flag(has_legal_hold(user));
  if (const auto retention = retention_of(user)) {
    out.bytes(name_of(retention->mode)).signed_number(unix_ns(retention->until) / 1'000'000'000);
  }
  return sha256(out.str());
}

std::unique_ptr<KeyInventory> local_inventory(LocalStore& store, Replicator& replicator,
                                              const Uuid& peer, bool peer_is_xlfs,
                                              InventoryOptions options) {
  return std::make_unique<LocalInventory>(store, replicator, peer, peer_is_xlfs,
                                          std::move(options));
}

}  // namespace xlfs
