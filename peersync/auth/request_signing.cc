#include "peersync/auth/request_signing.h"

#include <set>

namespace xlfs::sigv4 {
namespace {

std::string names_of(const http::Headers& headers) {
  std::set<std::string> names;
  for (const auto& field : headers) names.insert(to_lower(field.first));
  std::string joined;
  for (const std::string& name : names) joined += concat(joined.empty() ? "" : ";", name);
  return joined;
}

}  // namespace

Signer sign(http::ClientRequest& request, const http::Endpoint& endpoint,
            const Credentials& credentials, std::string_view region, std::string_view payload,
            Timestamp now) {
  const std::string time = format_time(now);
  // A request that is sent again still has its last signature.
  request.headers.erase("Authorization");
  request.headers.set("Host", endpoint.authority());
  request.headers.set("X-Amz-Date", time);
  request.headers.set(kPayloadHeader, payload);

  Signer signer(credentials.secret_key, time, region);
  const std::string names = names_of(request.headers);
  const http::Parameters parameters(request.query.begin(), request.query.end());
  const std::string signature = signer.sign_request(
      {request.method, request.path, parameters, request.headers, names, payload});
  request.headers.set("Authorization",
                      concat(kAlgorithm, " Credential=", credentials.access_key, '/',
                             signer.scope(), ", SignedHeaders=", names, ", Signature=", signature));
  return signer;
}

}  // namespace xlfs::sigv4
