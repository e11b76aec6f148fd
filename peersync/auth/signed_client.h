#pragma once

#include <mutex>

#include "engine/base/clock.h"
#include "peersync/auth/credentials.h"
#include "peersync/http/client.h"
#include "peersync/protocol/api_error.h"

namespace xlfs {

// An HTTP client that signs each request with SigV4, for the region that the server says it is in.
// Thread-safe.
class SignedClient {
 public:
  // Without credentials nothing is signed, which suits a Unix socket. The clock must outlive it.
  SignedClient(http::Endpoint endpoint, std::optional<Credentials> credentials, const Clock& clock);

  // As http::Client::send. The signature covers the body; a streamed one is signed chunk by chunk.
  Result<http::ClientResponse> send(http::ClientRequest request);
  // As send(), but a reply other than 2xx becomes the error that it describes.
  Result<http::ClientResponse> call(http::ClientRequest request);

  const http::Endpoint& endpoint() const { return client_.endpoint(); }

 private:
  Result<http::ClientResponse> send_signed(http::ClientRequest& request, const std::string& region);

  http::Client client_;
  const std::optional<Credentials> credentials_;
  const Clock& clock_;
  std::mutex mutex_;
  std::string region_;
};

}  // namespace xlfs
