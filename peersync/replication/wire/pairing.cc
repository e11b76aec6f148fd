#include "peersync/replication/wire/pairing.h"

#include "peersync/auth/key_exchange.h"
#include "peersync/protocol/api_error.h"

namespace xlfs {
namespace {

Result<std::optional<http::Response>> screen(PairSecrets& secrets, const SealedEnds& ends,
                                             http::Request& request) {
  if (contains(secrets.secrets_from(ends.caller), ends.secret)) {
    XLFS_TRY(secrets.note_use(ends.caller, ends.secret));
    request.sealed_by = ends.caller;
    return std::nullopt;
  }
  if (request.path != kPairingPath)
    return Error(ErrorCode::kAccessDenied, "the group's secret is good only for pairing");
  XLFS_TRY(secrets.pair(ends.caller, XLFS_TRY(request.body->read_all(kExchangeKeyBytes))));
  return http::Response{.body = XLFS_TRY(secrets.public_key_for(ends.caller))};
}

}  // namespace

Result<void> pair_with(http::Client& client, PairSecrets& secrets,
                       const SealedEnds& by_group_secret, Timestamp now) {
  http::ClientRequest request{.method = "POST",
                              .path = std::string(kPairingPath),
                              .connect_timeout = 2s,
                              .stall_timeout = 10s};
  request.body = XLFS_TRY(secrets.public_key_for(by_group_secret.callee));
  const http::ClientResponse reply =
      XLFS_TRY(send_sealed(client, by_group_secret, now, std::move(request)));
  return reply.ok() ? secrets.pair(by_group_secret.callee, reply.body) : error_from_reply(reply);
}

void add_pairing_routes(Gateway& gateway, const Uuid& self, PairSecrets& secrets,

                        const std::function<std::string(const Uuid&)>& group_secret_for) {
  const auto secrets_of = [&secrets, group_secret_for](const Uuid& caller) {
    const std::string group_secret = group_secret_for(caller);
    if (group_secret.empty()) return std::vector<std::string>();
    std::vector<std::string> all = secrets.secrets_from(caller);
    all.push_back(group_secret);
    return all;
  };
  gateway.accept_sealed(self, secrets_of, std::bind_front(screen, std::ref(secrets)));
  add_peer_route(gateway, "POST", kRenewalPath, [&secrets](Call& call) -> Result<http::Response> {
    const Uuid peer = XLFS_TRY(sealer_of(call));
    return http::Response{.body = XLFS_TRY(secrets.answer_renewal(peer, call.body))};
  });
}

void add_peer_route(Gateway& gateway, const char* method, std::string_view path,
                    std::function<Result<http::Response>(Call&)> handler, size_t max_body_bytes) {
  gateway.add({.method = method,
               .selector = std::string(path),
               .action = actions::kReplicate,
               .handler = std::move(handler),
               .max_body_bytes = max_body_bytes});
}

Result<Uuid> sealer_of(const Call& call) {
  if (call.request.sealed_by) return *call.request.sealed_by;
  return Error(ErrorCode::kAccessDenied, "an xlfs site must seal this call");
}

}  // namespace xlfs
