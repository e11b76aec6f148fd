#pragma once

#include "peersync/auth/credentials.h"
#include "peersync/auth/sigv4.h"
#include "peersync/http/client.h"

namespace xlfs::sigv4 {

constexpr std::string_view kDefaultRegion = "us-east-1";

// Signs `request`, covering every header that it has so far. `payload` is the value of
// kPayloadHeader. Gives the signer, for a body that is signed chunk by chunk.
Signer sign(http::ClientRequest& request, const http::Endpoint& endpoint,
            const Credentials& credentials, std::string_view region, std::string_view payload,
            Timestamp now);

}  // namespace xlfs::sigv4
