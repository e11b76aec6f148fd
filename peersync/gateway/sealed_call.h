#pragma once

#include "engine/base/clock.h"
#include "engine/base/uuid.h"
#include "peersync/http/client.h"

// One request and its reply between xlfs sites, each encrypted and authenticated as a whole inside
// the body of an ordinary POST. xlfs-formats(5) describes the format.
namespace xlfs {

constexpr std::string_view kSealedPath = "/minio/xlfs/peer/v2/sealed";

struct SealedEnds {
  Uuid caller;
  Uuid callee;
  std::string secret;
};

// Works as http::Client::send does. A reply that is not sealed is an error: kAccessDenied if it
// says that the callee knows no such caller or secret, and otherwise kUnavailable.
Result<http::ClientResponse> send_sealed(http::Client& client, const SealedEnds& ends,
                                         Timestamp now, http::ClientRequest request);

struct SealedCallee {
  Uuid site;
  Timestamp now;
  // Gives the secrets that a caller may have sealed with, and none for a site that is not a peer.
  using SecretFinder = std::function<std::vector<std::string>(const Uuid& caller)>;
  SecretFinder secrets_of;
  // Answers the decrypted request, which lasts until the reply has been sent.
  std::function<http::Response(const SealedEnds&, http::Request&)> handle;
};
// `outer` and its body must last until the reply has been sent.
Result<http::Response> answer_sealed(const http::Request& outer, const SealedCallee& callee);

}  // namespace xlfs
