#include "peersync/auth/signed_client.h"

#include "peersync/auth/aws_chunks.h"
#include "peersync/auth/request_signing.h"

namespace xlfs {

SignedClient::SignedClient(http::Endpoint endpoint, std::optional<Credentials> credentials,
                           const Clock& clock)
    : client_(std::move(endpoint)),
      credentials_(std::move(credentials)),
      clock_(clock),
      region_(sigv4::kDefaultRegion) {}

Result<http::ClientResponse> SignedClient::send(http::ClientRequest request) {
  if (!credentials_) return client_.send(request);
  for (bool may_repeat = request.stream == nullptr;; may_repeat = false) {
    std::unique_lock lock(mutex_);
    const std::string region = region_;
    lock.unlock();
    http::ClientResponse reply = XLFS_TRY(send_signed(request, region));
    // MinIO names its region in every reply, so a peer's greeting learns it before any stream.
    const std::string_view named = reply.headers.get("x-amz-bucket-region");
    if (named.empty() || named == region || named != http::encode_component(named)) return reply;
    lock.lock();
    region_ = named;
    if (reply.status != 400 || !may_repeat) return reply;
  }
}

Result<http::ClientResponse> SignedClient::send_signed(http::ClientRequest& request,
                                                       const std::string& region) {
  const std::string payload =
      request.stream ? std::string(sigv4::kSignedChunks) : to_hex(sha256(request.body));
  if (request.stream)
    request.headers.set(sigv4::kDecodedLengthHeader, concat(request.stream_bytes));
  sigv4::Signer signer =
      sigv4::sign(request, endpoint(), *credentials_, region, payload, clock_.now());
  if (!request.stream) return client_.send(request);

  ChunkEncoder chunks(*request.stream, request.stream_bytes, std::move(signer));
  request.stream = &chunks;
  request.stream_bytes = ChunkEncoder::encoded_size(request.stream_bytes);
  return client_.send(request);
}

Result<http::ClientResponse> SignedClient::call(http::ClientRequest request) {
  http::ClientResponse reply = XLFS_TRY(send(std::move(request)));
  if (!reply.ok()) return error_from_reply(reply);
  return reply;
}

}  // namespace xlfs
