#include "peersync/auth/signed_client.h"

#include <set>

#include "engine/base/text.h"
#include "peersync/auth/aws_chunks.h"

namespace xlfs {
namespace {

constexpr std::string_view kRegion = "us-east-1";

std::string names_of(const http::Headers& headers) {
  std::set<std::string> names;
  for (const auto& field : headers) names.insert(to_lower(field.first));
  std::string joined;
  for (const std::string& name : names) joined += concat(joined.empty() ? "" : ";", name);
  return joined;
}

}  // namespace

SignedClient::SignedClient(http::Endpoint endpoint, std::optional<Credentials> credentials,
                           const Clock& clock)
    : client_(std::move(endpoint)), credentials_(std::move(credentials)), clock_(clock) {}

Result<http::ClientResponse> SignedClient::send(http::ClientRequest request) {
  if (!credentials_) return client_.send(request);
  const std::string time = sigv4::format_time(clock_.now());
  const std::string payload =
      request.stream ? std::string(sigv4::kSignedChunks) : to_hex(sha256(request.body));
  request.headers.set("Host", endpoint().authority());
  request.headers.set("X-Amz-Date", time);
  request.headers.set(sigv4::kPayloadHeader, payload);
  if (request.stream)
    request.headers.set(sigv4::kDecodedLengthHeader, concat(request.stream_bytes));

  sigv4::Signer signer(credentials_->secret_key, time, kRegion);
  const std::string names = names_of(request.headers);
  const http::Parameters parameters(request.query.begin(), request.query.end());
  const std::string signature = signer.sign_request(
      {request.method, request.path, parameters, request.headers, names, payload});
  request.headers.set("Authorization",
                      concat(sigv4::kAlgorithm, " Credential=", credentials_->access_key, '/',
                             signer.scope(), ", SignedHeaders=", names, ", Signature=", signature));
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
