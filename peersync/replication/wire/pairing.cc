#include "peersync/replication/wire/pairing.h"

#include "peersync/auth/key_exchange.h"
#include "peersync/protocol/api_error.h"

namespace xlfs {
namespace {

http::Response refusal_of(const Error& error, const http::Request& request) {
  return error_response(error, ErrorFormat::kJson, request.path);
}

Result<http::Response> answer_pairing(PairSecrets& secrets, const Uuid& peer,
                                      const http::Request& request) {
  if (request.path != kPairingPath)
    return Error{ErrorCode::kAccessDenied, "the group's secret is good only for pairing"};
  XLFS_TRY(secrets.pair(peer, XLFS_TRY(request.body->read_all(kExchangeKeyBytes))));
  return http::Response{.body = XLFS_TRY(secrets.public_key_for(peer))};
}

}  // namespace

Result<void> pair_with(http::Client& client, PairSecrets& secrets,
                       const SealedEnds& by_group_secret, Timestamp now) {
  http::ClientRequest request{.method = "POST",
                              .path = std::string(kPairingPath),
                              .connect_timeout = std::chrono::seconds(2),
                              .stall_timeout = std::chrono::seconds(10)};
  request.body = XLFS_TRY(secrets.public_key_for(by_group_secret.callee));
  const http::ClientResponse reply =
      XLFS_TRY(send_sealed(client, by_group_secret, now, std::move(request)));
  return reply.ok() ? secrets.pair(by_group_secret.callee, reply.body) : error_from_reply(reply);
}

void add_pairing_routes(Gateway& gateway, const Uuid& self, PairSecrets& secrets,
                        const Clock& clock,
                        const std::function<std::string(const Uuid&)>& group_secret_for) {
  const auto secrets_of = [&secrets, group_secret_for](const Uuid& caller) {
    const std::string group_secret = group_secret_for(caller);
    if (group_secret.empty()) return std::vector<std::string>();
    std::vector<std::string> all = secrets.secrets_from(caller);
    all.push_back(group_secret);
    return all;
  };
  const auto handle = [&gateway, &secrets](const SealedEnds& ends, http::Request& request) {
    const std::vector<std::string> own = secrets.secrets_from(ends.caller);
    if (std::ranges::count(own, ends.secret) == 0) {
      auto reply = answer_pairing(secrets, ends.caller, request);
      return reply ? reply.take() : refusal_of(reply.error(), request);
    }
    if (const auto noted = secrets.note_use(ends.caller, ends.secret); !noted)
      return refusal_of(noted.error(), request);
    request.sealed_by = ends.caller;
    return gateway.handle(request);
  };
  gateway.add({.method = "POST",
               .selector = std::string(kSealedPath),
               .action = actions::kReplicate,
               .handler =
                   [=, &clock](Call& call) {
                     return answer_sealed(call.request, {self, clock.now(), secrets_of, handle});
                   },
               .streams_body = true,
               .checks_own_caller = true});
  gateway.add({.method = "POST",
               .selector = std::string(kRenewalPath),
               .action = actions::kReplicate,
               .handler = [&secrets](Call& call) -> Result<http::Response> {
                 return http::Response{.body = XLFS_TRY(secrets.answer_renewal(
                                           XLFS_TRY(sealer_of(call)), call.body))};
               }});
}

Result<Uuid> sealer_of(const Call& call) {
  if (call.request.sealed_by) return *call.request.sealed_by;
  return Error{ErrorCode::kAccessDenied, "an xlfs site must seal this call"};
}

}  // namespace xlfs
