#include "peersync/metrics/bearer_token.h"

#include "peersync/protocol/api_error.h"
#include "peersync/protocol/crypto.h"
#include "peersync/protocol/json.h"

namespace xlfs::metrics {
namespace {

constexpr size_t kMaxTokenBytes = 4096;

Error bad_token(std::string_view why) {
  return api_error(ApiCode::kAccessDenied, "the bearer token ", why,
                   "; make one with `mc admin prometheus generate`");
}

// Gives null unless the segment holds JSON.
Json decode_segment(std::string_view segment) {
  return json_or_null(from_base64url(segment).value_or(""));
}

}  // namespace

Result<Caller> bearer_of(std::string_view token, const Identities& identities, Timestamp now) {
  if (token.size() > kMaxTokenBytes) return bad_token("is too long");
  const auto segments = split(token, '.');
  if (segments.size() != 3 || text_at(decode_segment(segments[0]), "alg") != "HS512") {
    return bad_token("is not a JWT signed with HS512");
  }
  const Json claims = decode_segment(segments[1]);
  std::optional<Caller> caller = identities.find(text_at(claims, "sub"));
  const std::string signature = to_base64url(hmac_sha512(
      caller ? caller->credentials.secret_key : "-", token.substr(0, token.rfind('.'))));
  if (!equal_secrets(signature, segments[2]) || !caller) {
    return bad_token("is not signed with the secret of an access key that is in force here");
  }
  // The issuer is checked because a service account's session token is signed in the same way.
  if (text_at(claims, "iss") != "prometheus") return bad_token("was not issued for Prometheus");

  const double now_s = std::chrono::duration<double>(now.time_since_epoch()).count();
  const Json& expires = member_at(claims, "exp");
  const Json& starts = member_at(claims, "nbf");
  if (!expires.is_null() && !(expires.is_number() && now_s < expires.get<double>())) {
    return bad_token("has expired");
  }
  if (!starts.is_null() && !(starts.is_number() && now_s >= starts.get<double>())) {
    return bad_token("is not valid yet");
  }
  return std::move(*caller);
}

}  // namespace xlfs::metrics
