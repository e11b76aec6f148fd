// The part of inventory.h that travels between two xlfs sites.

#include "engine/base/codec.h"
#include "peersync/failover/inventory.h"
#include "peersync/replication/wire/pairing.h"

namespace xlfs {
namespace {

constexpr std::string_view kPath = "/minio/xlfs/inventory/v1";

enum class Question : uint8_t { kBuckets, kPage, kOneKey };

std::string encode(std::span<const KeySummary> keys) {
  Encoder out;
  out.number(keys.size());
  for (const KeySummary& key : keys) {
    out.bytes(key.key).number(key.versions.size());
    for (const VersionSummary& version : key.versions) {
      out.bytes(version.id.bytes()).time(version.stamp);
      out.flag(version.delete_marker).number(version.size_bytes).bytes(version.etag);
      out.bytes(version.metadata).bytes(version.bytes);
      out.flag(version.is_removed).flag(version.is_owed);
    }
  }
  return out.take();
}

Error garbled() {
  return invalid("the sites do not understand each other's inventory");
}

Result<std::vector<KeySummary>> decode_keys(std::string_view bytes) {
  Decoder in(bytes);
  std::vector<KeySummary> keys;
  for (size_t keys_left = in.count(); keys_left > 0 && in.ok(); --keys_left) {
    KeySummary& key = keys.emplace_back(KeySummary{in.string()});
    for (size_t left = in.count(); left > 0 && in.ok(); --left) {
      key.versions.push_back({VersionId{Uuid::from_bytes(in.bytes()).value_or(Uuid())}, in.time(),
                              in.flag(), in.number(), in.string(), in.string(), in.string(),
                              in.flag(), in.flag()});
    }
  }
  if (!in.ok()) return garbled();
  return keys;
}

class XlfsInventory : public KeyInventory {
 public:
  XlfsInventory(PeerClient& peer, const Uuid& own_id, InventoryOptions options)
      : peer_(peer), own_id_(own_id), options_(std::move(options)) {}

  Result<BucketList> buckets() override {
    const std::string reply = XLFS_TRY(ask(Question::kBuckets, {}, {}));
    Decoder in(reply);
    BucketList list{.owes_any = in.flag()};
    for (size_t left = in.count(); left > 0 && in.ok(); --left) list.names.push_back(in.string());
    if (!in.ok()) return garbled();
    return list;
  }

  Result<std::vector<KeySummary>> page(const std::string& bucket,
                                       const std::string& after) override {
    return decode_keys(XLFS_TRY(ask(Question::kPage, bucket, after)));
  }

  Result<KeySummary> one(const std::string& bucket, const std::string& key) override {
    auto keys = XLFS_TRY(decode_keys(XLFS_TRY(ask(Question::kOneKey, bucket, key))));
    if (keys.size() != 1) return garbled();
    return std::move(keys.front());
  }

 private:
  Result<std::string> ask(Question question, std::string_view bucket, std::string_view key) {
    Encoder out;
    out.number(static_cast<uint64_t>(question)).bytes(own_id_.bytes()).flag(options_.deep);
    http::ClientRequest request{.method = "POST",
                                .path = std::string(kPath),
                                .body = out.bytes(bucket).bytes(key).take(),
                                .cancelled = options_.cancelled};
    // Reading one version may take hours.
    if (options_.deep) request.stall_timeout = {};
    return XLFS_TRY(peer_.call(std::move(request))).body;
  }

  PeerClient& peer_;
  const Uuid own_id_;
  const InventoryOptions options_;
};

Result<std::string> answer(LocalStore& store, Replicator& replicator, const Call& call) {
  Decoder in(call.body);
  const uint64_t number = in.number();
  const Uuid asker = in.uuid();
  const bool deep = in.flag();
  const std::string bucket = in.string();
  const std::string key = in.string();
  if (!in.ok() || asker != XLFS_TRY(sealer_of(call)) ||
      number > static_cast<uint64_t>(Question::kOneKey))
    return garbled();
  const auto site = local_inventory(store, replicator, asker, true, {deep, call.request.abandoned});

  const auto question = static_cast<Question>(number);
  if (question == Question::kBuckets) {
    const BucketList list = XLFS_TRY(site->buckets());
    Encoder out;
    out.flag(list.owes_any).number(list.names.size());
    for (const std::string& name : list.names) out.bytes(name);
    return out.take();
  }
  XLFS_TRY(check_bucket_name(bucket));
  if (question == Question::kPage) return encode(XLFS_TRY(site->page(bucket, key)));
  const KeySummary summary = XLFS_TRY(site->one(bucket, key));
  return encode(std::span(&summary, 1));
}

}  // namespace

std::unique_ptr<KeyInventory> xlfs_inventory(PeerClient& peer, const Uuid& own_id,
                                             InventoryOptions options) {
  return std::make_unique<XlfsInventory>(peer, own_id, std::move(options));
}

void add_inventory_route(Gateway& gateway, LocalStore& store, Replicator& replicator) {
  add_peer_route(gateway, "POST", kPath, [&](Call& call) -> Result<http::Response> {
    return http::Response{.body = XLFS_TRY(answer(store, replicator, call))};
  });
}

}  // namespace xlfs
