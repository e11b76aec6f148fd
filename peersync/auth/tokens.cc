#include "peersync/auth/tokens.h"

#include "engine/base/codec.h"
#include "engine/base/text.h"
#include "peersync/protocol/api_error.h"
#include "peersync/protocol/crypto.h"

namespace xlfs {
namespace {

constexpr uint64_t kTokenFormat = 1;
constexpr size_t kTokenSignatureBytes = 32;
// These give keys of 20 and 40 characters, as AWS's are.
constexpr size_t kTemporaryKeyBytes = 10;
constexpr size_t kTemporarySecretBytes = 30;

struct TokenClaims {
  std::string parent_key;
  Timestamp expires;
  // The access key of temporary credentials. A bearer token has none.
  std::string access_key;
  std::vector<std::string> policies;

  std::string encode() const {
    Encoder out;
    out.number(kTokenFormat).bytes(parent_key).time(expires).bytes(access_key);
    out.number(policies.size());
    for (const std::string& policy : policies) out.bytes(policy);
    return out.take();
  }

  static std::optional<TokenClaims> decode(std::string_view bytes) {
    Decoder in(bytes);
    if (in.number() != kTokenFormat) return std::nullopt;
    TokenClaims claims{in.string(), in.time(), in.string()};
    for (size_t left = in.count(); left > 0 && in.ok(); --left)
      claims.policies.push_back(in.string());
    return in.ok() && in.at_end() ? std::optional(claims) : std::nullopt;
  }

  std::string derive(std::string_view purpose, const Caller& parent) const {
    return hmac_sha256(parent.token_secret, concat(purpose, '\n', encode()));
  }
  std::string signature(const Caller& parent) const { return derive("xlfs token", parent); }
  Credentials keys(const Caller& parent) const {
    return {access_key,
            to_base64url(derive("xlfs temporary secret", parent).substr(0, kTemporarySecretBytes))};
  }
  Token sign(const Caller& parent) const {
    return {to_base64url(signature(parent) + encode()), expires};
  }
};

Result<TokenClaims> claims_for(const Caller& caller, Timestamp until) {
  if (caller.token_secret.empty()) {
    return api_error(ApiCode::kAccessDenied,
                     "only root, a user or a service account can be given a token");
  }
  return TokenClaims{caller.lasting_key(), std::min(until, caller.expires.value_or(until))};
}

// The signature and the claims of a token, neither of them checked.
std::pair<std::string, std::optional<TokenClaims>> split_token(std::string_view token) {
  const std::string bytes = from_base64url(token).value_or("");
  const std::string signature = bytes.substr(0, kTokenSignatureBytes);
  return {signature, TokenClaims::decode(std::string_view(bytes).substr(signature.size()))};
}

struct OpenedToken {
  TokenClaims claims;
  Caller parent;
};

// `status` is the HTTP status of a refusal.
Result<OpenedToken> open_token(std::string_view token, std::string_view access_key,
                               const Identities& identities, Timestamp now, int status) {
  auto [signature, claims] = split_token(token);
  auto parent = claims ? identities.find(claims->parent_key) : std::nullopt;
  if (!parent || parent->token_secret.empty() || claims->access_key != access_key ||
      !equal_secrets(claims->signature(*parent), signature)) {
    return api_error({"InvalidToken", status, ErrorCode::kAccessDenied},
                     "the token is not valid here, or the access key that it was made from has "
                     "been changed or disabled; get a new one");
  }
  if (claims->expires <= now) {
    return api_error({"ExpiredToken", status, ErrorCode::kAccessDenied},
                     "the token has expired; get a new one");
  }
  return OpenedToken{std::move(*claims), std::move(*parent)};
}

}  // namespace

Result<Token> issue_bearer_token(const Caller& caller, Timestamp until) {
  invariant(!caller.is_temporary(), "a bearer token would drop a session's policies");
  return XLFS_TRY(claims_for(caller, until)).sign(caller);
}

Result<TemporaryCredentials> issue_credentials(const Caller& caller, Timestamp until,
                                               std::string_view policy) {
  TokenClaims claims = XLFS_TRY(claims_for(caller, until));
  claims.access_key = to_hex(random_bytes(kTemporaryKeyBytes));
  claims.policies = caller.session_policies;
  if (!policy.empty()) claims.policies.emplace_back(policy);
  return TemporaryCredentials{claims.keys(caller), claims.sign(caller)};
}

bool claims_parent(std::string_view token, std::string_view access_key) {
  const auto claims = split_token(token).second;
  return claims && claims->parent_key == access_key;
}

Result<Caller> open_bearer_token(std::string_view token, const Identities& identities,
                                 Timestamp now) {
  return XLFS_TRY(open_token(token, "", identities, now, 401)).parent;
}

Result<Caller> open_session_token(std::string_view access_key, std::string_view token,
                                  const Identities& identities, Timestamp now) {
  if (access_key.empty()) return api_error(ApiCode::kAccessDenied, "the access key is empty");
  OpenedToken opened = XLFS_TRY(open_token(token, access_key, identities, now, 403));
  const TokenClaims& claims = opened.claims;
  Caller caller = identities.temporary(opened.parent, claims.keys(opened.parent), claims.policies);
  caller.expires = std::min(claims.expires, caller.expires.value_or(claims.expires));
  return caller;
}

}  // namespace xlfs
