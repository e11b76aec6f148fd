#include "catalog/admin/peer_sites.h"

#include "catalog/warehouse/errors.h"
#include "engine/base/codec.h"
#include "peersync/replication/wire/pairing.h"

namespace xlfs::catalog {
namespace {

// The version in the path is that of the format of the bodies.
constexpr std::string_view kPrefix = "/minio/xlfs/tables/v2/";
constexpr std::chrono::seconds kConnectPatience(3);

Result<void> check_end(const Decoder& in) {
  if (in.ok() && in.at_end()) return {};
  return invalid("the message about tables is not valid");
}

}  // namespace

void PeerSites::add_routes(Gateway& gateway) {
  for (const auto& [route, answer] : {std::pair{"state", &PeerSites::tell_state},
                                      {"catalogs", &PeerSites::tell_catalogs},
                                      {"resend", &PeerSites::resend},
                                      {"resync", &PeerSites::resync}}) {
    const auto handler = [this, answer = answer](Call& call) -> Result<http::Response> {
      return http::Response{.body = XLFS_TRY((this->*answer)(call))};
    };
    add_peer_route(gateway, "POST", concat(kPrefix, route), handler);
  }
}

Result<std::string> PeerSites::call(const PeerStatus& peer, std::string_view route,
                                    std::string body) const {
  const auto client = replicator_.client_of(peer.deployment_id);
  if (!client) return Error(ErrorCode::kUnavailable, peer.name, " is no longer a peer");
  auto reply = client->call({.method = "POST",
                             .path = concat(kPrefix, route),

                             .body = std::move(body),
                             .max_reply_bytes = kGiB,
                             .connect_timeout = kConnectPatience,
                             .stall_timeout = std::chrono::seconds(route == "state" ? 3 : 60)});
  if (reply) return std::move(reply->body);
  return Error(ErrorCode::kUnavailable, "the peer ", peer.name,
               " does not answer about its tables: ", describe(reply.error()).message);
}

Result<std::string> PeerSites::tell_state(const Call& call) const {
  bool is_resyncing = false;
  for (const PeerStatus& peer : all()) {
    if (peer.deployment_id != XLFS_TRY(sealer_of(call)) || !peer.resync) continue;
    is_resyncing = peer.resync->state == ResyncStatus::State::kOngoing;
  }
  return Encoder()
      .number(static_cast<uint64_t>(context_.role.load()))
      .flag(is_resyncing)
      .number(context_.term)
      .take();
}

Result<PeerState> PeerSites::state_of(const PeerStatus& peer) const {
  const std::string reply = XLFS_TRY(call(peer, "state"));
  Decoder in(reply);
  const uint64_t role = in.number();
  if (role > static_cast<uint64_t>(Role::kRebuilding)) in.fail();
  const PeerState state{static_cast<Role>(role), in.flag(), in.number()};
  XLFS_TRY(check_end(in));
  return state;
}

Result<PeerStatus> PeerSites::primary() const {
  std::vector<PeerStatus> peers = all();
  if (peers.size() != 1) {
    return invalid("a tables replica is one of exactly two sites, and this site has ", peers.size(),
                   " peers");
  }
  if (peers[0].online && !peers[0].is_xlfs) {
    return invalid("the peer ", peers[0].name, " does not run xlfs, so it sends no catalog");
  }
  if (XLFS_TRY(state_of(peers[0])).role != Role::kPrimary) {
    return invalid("the peer ", peers[0].name, " is a tables replica, and there cannot be two; ",
                   "run `xlfs tables failover` there first");
  }
  return std::move(peers[0]);
}

Result<uint64_t> PeerSites::count_announced(const Warehouse& warehouse) const {
  uint64_t count = 0;
  for (const InboundSource& source : replicator_.sources()) {
    XLFS_TRY(replicator_.list_inbound(source.id, [&](const OwedChange& owed) {
      const Change& change = owed.change;
      if (change.bucket == warehouse.name() && warehouse.record_store().position_of(change.key))
        ++count;
      return true;
    }));
  }
  return count;
}

Result<std::string> PeerSites::tell_catalogs(const Call& /*call*/) const {
  if (context_.role != Role::kPrimary) return not_primary();
  Encoder out;
  for (const auto& warehouse : warehouses_.all()) {
    XLFS_TRY(warehouse->lead([&](Leader& leader) -> Result<void> {
      ReplicaProgress progress = leader.progress();
      progress.warehouse = warehouse->mark().uuid;
      out.bytes(warehouse->name()).bytes(encode(progress));
      return {};
    }));
  }
  return out.take();
}

Result<Catalogs> PeerSites::catalogs_of(const PeerStatus& peer) const {
  const std::string reply = XLFS_TRY(call(peer, "catalogs"));
  Catalogs catalogs;
  for (Decoder in(reply); !in.at_end();) {
    const std::string name = in.string();
    catalogs[name] = XLFS_TRY(decode_progress(in.bytes()));
  }
  return catalogs;
}

Result<std::string> PeerSites::resend(const Call& call) const {
  Decoder in(call.body);
  const auto warehouse = XLFS_TRY(warehouses_.get(in.bytes()));
  while (!in.at_end()) {
    if (const std::string_view key = in.bytes(); !key.empty()) {
      replicator_.requeue(warehouse->name(), key);
    }
  }
  XLFS_TRY(check_end(in));
  return std::string();
}

Result<void> PeerSites::ask_to_resend(const PeerStatus& peer, std::string_view warehouse,
                                      std::span<const std::string> keys) const {
  constexpr size_t kBytesAtOnce = kMiB;
  while (!keys.empty()) {
    Encoder out;
    out.bytes(warehouse);
    for (; !keys.empty() && out.str().size() < kBytesAtOnce; keys = keys.subspan(1)) {
      out.bytes(keys.front());
    }
    XLFS_TRY(call(peer, "resend", out.take()));
  }
  return {};
}

Result<std::string> PeerSites::resync(const Call& call) const {
  if (!warehouses_.all().empty()) XLFS_TRY(replicator_.start_resync(XLFS_TRY(sealer_of(call))));
  return std::string();
}

Result<void> PeerSites::ask_for_resync(const PeerStatus& peer) const {
  XLFS_TRY(call(peer, "resync"));
  return {};
}

}  // namespace xlfs::catalog
