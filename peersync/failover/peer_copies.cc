#include "peersync/failover/peer_copies.h"

#include <algorithm>

#include "engine/base/interruption.h"
#include "engine/meta/version_name.h"
#include "engine/past/shadows.h"
#include "engine/patch/part_layout.h"
#include "engine/read/ciphertext.h"
#include "peersync/protocol/object_headers.h"
#include "peersync/protocol/part_streams.h"
#include "peersync/replication/wire/pairing.h"
#include "peersync/replication/wire/wire.h"

namespace xlfs {
namespace {

constexpr std::string_view kCopyPath = "/minio/xlfs/peer/v2/copy";
constexpr std::string_view kHistoryPath = "/minio/xlfs/peer/v2/history";

// A peer that has answered a greeting.
struct AnsweringPeer {
  std::string place;
  std::shared_ptr<PeerClient> client;
  bool is_xlfs = false;
  bool is_caught_up = false;
};

// A peer that is known to be away is not tried, since each damaged file would wait for it.
std::vector<AnsweringPeer> greet_peers(Replicator& replicator, std::span<const PeerStatus> peers) {
  std::vector<AnsweringPeer> found;
  for (const PeerStatus& peer : peers) {
    const auto client = replicator.client_of(peer.deployment_id);
    if (!client || (!peer.online && !peer.last_error.empty())) continue;
    if (const auto identity = client->greet(Interruption::requested))
      found.push_back({"peer " + peer.name, client, identity->is_xlfs, peer.caught_up});
  }
  std::ranges::stable_sort(found, std::greater<>(), &AnsweringPeer::is_xlfs);
  return found;
}

Result<void> read_reply_into(PeerClient& peer, http::ClientRequest request, std::span<char> out) {
  const Error wrong_size(ErrorCode::kIo, "it has sent too many or too few bytes");
  request.cancelled = Interruption::requested;
  request.sink = [&](std::string_view bytes) -> Result<void> {
    if (bytes.size() > out.size()) return wrong_size;
    out = out.subspan(bytes.copy(out.data(), bytes.size()));
    return {};
  };
  XLFS_TRY(peer.call(std::move(request)));
  return out.empty() ? Result<void>() : wrong_size;
}

// A site that knows nothing of SSE-C must not take ciphertext for a version's bytes.
const char* form_of(const ObjectVersion& version) {
  return version.system.contains(kAsCiphertext) ? "ciphertext" : "";
}

std::optional<OutsideCopy> copy_on_xlfs(const AnsweringPeer& peer, const std::string& bucket,
                                        std::string_view key, const ObjectVersion& version) {
  const http::Query query = {{"bucket", bucket},
                             {"key", std::string(key)},
                             {"id", version.id.str()},
                             {"stamp", concat(unix_ns(version.stamp))},
                             {"etag", std::string(value_of(version.user, keys::kEtag))},
                             {"content", content_of(version).str()},
                             {"size", concat(version.size_bytes)},
                             {"form", form_of(version)}};
  auto read = [client = peer.client, query](uint64_t offset, std::span<char> out) {
    http::ClientRequest request{.path = std::string(kCopyPath), .query = query};
    request.query.insert({{"offset", concat(offset)}, {"length", concat(out.size())}});
    return read_reply_into(*client, std::move(request), out);
  };
  if (!read(0, {})) return std::nullopt;
  return OutsideCopy{peer.place, true, "", std::move(read)};
}

std::optional<OutsideCopy> copy_on_minio(const AnsweringPeer& peer, const std::string& bucket,
                                         std::string_view key, const ObjectVersion& version) {
  // Null versions share an id, and the bytes of an encrypted one must not travel in clear.
  // MinIO gives nobody the ciphertext of SSE-C.
  if (version.id.is_nil() || version.system.contains(kAsCiphertext) ||
      (is_encrypted(version) && !peer.client->is_confidential()))
    return std::nullopt;
  http::ClientRequest request{.method = "HEAD",
                              .path = concat('/', bucket, '/', key),
                              .query = {{"versionId", version_name(version.id)}},
                              .cancelled = Interruption::requested};
  // Without this header, MinIO would fetch what it lacks from this very site.
  request.headers.set(s3::kProxyRequest, "false");
  const auto head = peer.client->call(request);
  if (!head || head->headers.get("content-length") != concat(version.size_bytes) ||
      s3::unquoted(head->headers.get("etag")) != value_of(version.user, keys::kEtag))
    return std::nullopt;
  request.method = "GET";
  request.headers.set("If-Match", head->headers.get("etag"));
  const auto read = [client = peer.client, request](uint64_t offset, std::span<char> out) {
    http::ClientRequest ranged = request;
    ranged.headers.set("Range", concat("bytes=", offset, '-', offset + out.size() - 1));
    return read_reply_into(*client, std::move(ranged), out);
  };
  return OutsideCopy{peer.place, peer.client->is_confidential(), "", read};
}

// The key that a peer asks about. What this site keeps only for its own history is not given out.
Result<Place> place_asked_for(const Call& call) {
  XLFS_TRY(sealer_of(call));
  Place place{std::string(call.parameter("bucket")), std::string(call.parameter("key"))};
  XLFS_TRY(check_bucket_name(place.bucket));
  if (place.key.starts_with(keys::kKeptPrefix))
    return Error(ErrorCode::kNotFound, "that key does not travel");
  return place;
}

// Two sites that got a version from MinIO give its bytes different ids. A checkpoint may be gone
// from this site, while another version has its bytes.
Result<std::shared_ptr<const OpenVersion>> open_asked_version(LocalStore& store, const Call& call) {
  const Place place = XLFS_TRY(place_asked_for(call));
  const auto is_it = [&call](const ObjectVersion& version) {
    const bool is_same_version = call.parameter("id") == version.id.str() &&
                                 call.parameter("stamp") == concat(unix_ns(version.stamp)) &&
                                 call.parameter("etag") == value_of(version.user, keys::kEtag);
    return !version.delete_marker && !version.system.contains(keys::kKeptUntil) &&
           call.parameter("size") == concat(version.size_bytes) &&
           call.parameter("form") == form_of(version) &&
           (is_same_version || call.parameter("content") == content_of(version).str());
  };
  const VersionId id{Uuid::parse(call.parameter("id")).value_or(Uuid())};
  const auto open_if_it = [&](const VersionId& tried) -> std::shared_ptr<const OpenVersion> {
    const auto found = store.open(place.bucket, place.key, tried);
    auto open = found ? as_ciphertext(*found) : nullptr;
    return open && is_it(open->version) ? open : nullptr;
  };
  if (auto open = open_if_it(id)) return open;
  for (const ObjectVersion& version : XLFS_TRY(store.versions(place.bucket, place.key))) {
    if (!is_it(as_ciphertext(place.bucket, place.key, version))) continue;
    if (auto open = open_if_it(version.id)) return open;
  }
  return Error(ErrorCode::kNotFound, "this site does not have that version");
}

Result<http::Response> serve_copy(LocalStore& store, const Call& call) {
  const auto open = XLFS_TRY(open_asked_version(store, call));
  const auto offset = parse_integer<uint64_t>(call.parameter("offset"));
  const auto length = parse_integer<uint64_t>(call.parameter("length"));
  const uint64_t size_bytes = open->version.size_bytes;
  if (!offset || !length || *offset > size_bytes || *length > size_bytes - *offset)
    return invalid("the offset and length must lie within the version");
  const auto stream =
      [open, range = http::ByteRange{*offset, *length}](const http::Sink& sink) -> Result<void> {
    PartsReader reader(open->parts, range);
    for (;;) {
      const std::string_view block = XLFS_TRY(reader.next_block());
      if (block.empty()) return {};
      XLFS_TRY(sink(block));
    }
  };
  return http::Response{.stream = stream, .stream_bytes = length};
}

Result<http::Response> serve_history(LocalStore& store, Replicator& replicator, const Call& call) {
  const Place place = XLFS_TRY(place_asked_for(call));
  // Until then one of the two sites may show versions that a promotion has stranded.
  if (const SiteStanding own = replicator.standing();
      own.is_rewinding || own.term != term_of_caller(call.request))
    return Error(ErrorCode::kBusy, "the two sites have yet to agree after a promotion");
  std::vector<ObjectVersion> versions = XLFS_TRY(store.versions(place.bucket, place.key));
  for (ObjectVersion& version : versions) {
    if (!version.patch) continue;
    // With these ids, the asker shares the parts that several versions have in common.
    version.parts.clear();
    for (const PartPtr& part :
         folded_parts(*XLFS_TRY(store.open(place.bucket, place.key, version.id)))) {
      version.parts.push_back(
          {static_cast<uint32_t>(version.parts.size() + 1), part->size_bytes(), part->id()});
    }
  }
  return http::Response{.body = encode_history(place.bucket, place.key, versions)};
}

}  // namespace

// An offer has a limited number of entries, so each version is an offer of its own.
std::string encode_history(std::string_view bucket, std::string_view key,
                           std::span<const ObjectVersion> versions) {
  Encoder out;
  out.number(wire::kFormat).number(versions.size());
  for (const ObjectVersion& version : versions)
    out.bytes(wire::encode(wire::Offer{{}, {wire::entry_for(bucket, key, version)}}));
  return out.take();
}

Result<std::vector<OutsideHistory::Version>> decode_history(std::string_view bytes) {
  Decoder in(bytes);
  XLFS_TRY(wire::check_format(in));
  std::vector<OutsideHistory::Version> versions;
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    wire::Offer offer = XLFS_TRY(wire::decode_offer(in.bytes()));
    if (offer.entries.size() != 1) return invalid("a history is malformed");
    wire::Entry& entry = offer.entries.front();
    const bool is_encrypted = entry.system.erase(std::string(wire::kEncryptedKey)) > 0;
    std::erase_if(entry.system, [](const auto& field) { return !wire::travels(field.first); });
    ObjectVersion version{.id = entry.id,
                          .stamp = entry.stamp,
                          .delete_marker = entry.kind == wire::Entry::Kind::kDeleteMarker,
                          .user = std::move(entry.user),
                          .system = std::move(entry.system),
                          .content = entry.content};
    for (const wire::PartEntry& part : entry.parts)
      version.size_bytes += version.parts.emplace_back(part.info).size_bytes;
    if (entry.kind == wire::Entry::Kind::kRemoval || entry.patch || unix_ns(entry.stamp) <= 0 ||
        version.size_bytes > kMaxObjectBytes)
      in.fail();
    versions.push_back({std::move(version), is_encrypted});
  }
  XLFS_TRY(wire::check_end(in));
  return versions;
}

std::vector<OutsideCopy> PeerCopies::find_copies(const std::string& bucket, const std::string& key,
                                                 const ObjectVersion& version) {
  std::vector<OutsideCopy> copies;
  for (const AnsweringPeer& peer : greet_peers(replicator_, replicator_.statuses())) {
    // An xlfs peer looks in the key's shadows by itself.
    auto copy =
        (peer.is_xlfs ? copy_on_xlfs : copy_on_minio)(peer, bucket, real_key_of(key), version);
    if (copy) copies.push_back(std::move(*copy));
  }
  return copies;
}

std::optional<OutsideHistory> PeerCopies::find_history(const std::string& bucket,
                                                       const std::string& key) {
  if (replicator_.standing().is_rewinding) return std::nullopt;
  const std::vector<PeerStatus> peers = replicator_.statuses();
  std::optional<OutsideHistory> best;
  size_t answers = 0;
  bool are_caught_up = replicator_.sends(bucket);
  for (const AnsweringPeer& peer : greet_peers(replicator_, peers)) {
    if (!peer.is_xlfs) continue;
    const auto reply = peer.client->call({.path = std::string(kHistoryPath),
                                          .query = {{"bucket", bucket}, {"key", key}},
                                          .cancelled = Interruption::requested});
    auto versions = reply ? decode_history(reply->body) : reply.error();
    if (!versions) continue;
    ++answers;
    are_caught_up = are_caught_up && peer.is_caught_up;
    if (!versions->empty() &&
        (!best || versions->front().version.stamp > best->versions.front().version.stamp))
      best = {peer.place, versions.take()};
  }
  // A site that has not answered may have sent a version to this site alone.
  if (best) best->is_complete = are_caught_up && answers == peers.size();
  return best;
}

void add_copy_routes(Gateway& gateway, LocalStore& store, Replicator& replicator) {
  add_peer_route(gateway, "GET", kCopyPath, [&](Call& call) { return serve_copy(store, call); });
  add_peer_route(gateway, "GET", kHistoryPath,
                 [&](Call& call) { return serve_history(store, replicator, call); });
}

}  // namespace xlfs
