#pragma once

#include "peersync/gateway/gateway.h"
#include "peersync/gateway/sealed_call.h"
#include "peersync/replication/wire/pair_secrets.h"

// How two xlfs sites of a group agree on their secret, and accept calls that are sealed with it.
namespace xlfs {

constexpr std::string_view kPairingPath = "/minio/xlfs/peer/v2/pair";
constexpr std::string_view kRenewalPath = "/minio/xlfs/peer/v2/renew";

// Exchanges public keys with a peer, sealed with the secret that every site got at its join.
Result<void> pair_with(http::Client& client, PairSecrets& secrets,
                       const SealedEnds& by_group_secret, Timestamp now);

// Adds the routes for sealed calls and for renewals. `group_secret_for` gives "" for a site that is
// not a peer. The references must last for as long as the gateway serves.
void add_pairing_routes(Gateway& gateway, const Uuid& self, PairSecrets& secrets,

                        const std::function<std::string(const Uuid&)>& group_secret_for);

// Adds a route for callers that are allowed to replicate. The gateway reads the whole body.
void add_peer_route(Gateway& gateway, const char* method, std::string_view path,
                    std::function<Result<http::Response>(Call&)> handler,
                    size_t max_body_bytes = Route().max_body_bytes);

// Gives the xlfs site that sealed this call, and fails if the call was not sealed.
Result<Uuid> sealer_of(const Call& call);

}  // namespace xlfs
