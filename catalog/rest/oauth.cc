#include "catalog/rest/oauth.h"

#include <array>

#include "catalog/rest/routes.h"
#include "peersync/auth/authenticate.h"
#include "peersync/auth/tokens.h"
#include "peersync/protocol/api_error.h"
#include "peersync/protocol/crypto.h"
#include "peersync/protocol/json.h"

namespace xlfs::catalog {
namespace {

constexpr size_t kMaxFormBytes = 16 * kKiB;
constexpr std::string_view kTokenExchange = "urn:ietf:params:oauth:grant-type:token-exchange";
constexpr std::string_view kAccessTokenType = "urn:ietf:params:oauth:token-type:access_token";
constexpr std::string_view kOnlyScope = "catalog";

// An ApiCode's name can have no underscore, so oauth_error() puts those in.
constexpr ApiCode kInvalidClient{"invalidClient", 401, ErrorCode::kAccessDenied};
constexpr ApiCode kInvalidGrant{"invalidGrant", 400};
constexpr ApiCode kInvalidScope{"invalidScope", 400};
constexpr ApiCode kUnsupportedGrantType{"unsupportedGrantType", 400};
constexpr auto kOauthNames = std::to_array<std::pair<ApiCode, std::string_view>>({
    {kInvalidClient, "invalid_client"},
    {kInvalidGrant, "invalid_grant"},
    {kInvalidScope, "invalid_scope"},
    {kUnsupportedGrantType, "unsupported_grant_type"},
});

http::Response oauth_error(const Error& error) {
  const ErrorDescription shown = describe(error);
  std::string_view name = "invalid_request";
  for (const auto& [code, its_name] : kOauthNames) {
    if (code.name == shown.code) name = its_name;
  }
  http::Response response =
      json_response(dump_json({{"error", name}, {"error_description", shown.message}}));
  response.status = shown.status;
  if (shown.status == 401) response.headers.add("WWW-Authenticate", "Basic realm=\"xlfs\"");
  return response;
}

// A parameter without a value counts as absent.
Result<Metadata> parse_form(std::string_view body) {
  const auto parameters = http::parse_query(body);
  if (!parameters) return invalid("the body must be a URL-encoded form");
  Metadata form;
  for (const auto& [name, value] : *parameters) {
    if (!value.empty() && !form.emplace(name, value).second)
      return invalid("the form has a parameter twice");
  }
  return form;
}

// The client, if the request gives an id or a secret at all.
Result<std::optional<Caller>> client_of(const http::Request& request, const Metadata& form,
                                        const Identities& identities) {
  std::vector<Credentials> readings;
  if (const auto basic = authorization_by("basic", request)) {
    const std::string pair = from_base64(*basic).value_or("");
    const auto [id, secret] = http::split_once(pair, ':');
    // The RFC has both halves URL-encoded, but most clients send them as they are.
    readings = {
        {std::string(id), std::string(secret)},
        {http::decode_component(id).value_or(""), http::decode_component(secret).value_or("")}};
  } else if (form.contains("client_id") || form.contains("client_secret")) {
    readings = {
        {std::string(value_of(form, "client_id")), std::string(value_of(form, "client_secret"))}};
  } else {
    return std::optional<Caller>();
  }
  for (const Credentials& given : readings) {
    auto caller = identities.find(given.access_key);
    if (caller && !caller->token_secret.empty() &&
        equal_secrets(caller->credentials.secret_key, given.secret_key))
      return caller;
  }
  return api_error(kInvalidClient,
                   "the credential must be ACCESS_KEY:SECRET_KEY, of an access key "
                   "that this site has and that is not disabled or expired");
}

// This is how clients refresh a token. Java's adds its credential if the token no longer works.
Result<Caller> exchange_token(const Metadata& form, const std::optional<Caller>& client,
                              const Identities& identities, Timestamp now) {
  if (value_of(form, "subject_token_type") != kAccessTokenType || form.contains("actor_token")) {
    return invalid("xlfs exchanges only its own access tokens, and lets nobody act for another");
  }
  const std::string_view token = value_of(form, "subject_token");
  if (client && claims_parent(token, client->credentials.access_key)) return *client;
  auto subject = open_bearer_token(token, identities, now);
  return subject ? subject : api_error(kInvalidGrant, describe(subject.error()).message);
}

Result<http::Response> grant_token(Call& call, const Context& context) {
  const std::string body = XLFS_TRY(call.payload.read_all(kMaxFormBytes));
  const Timestamp now = context.clock.now();
  const Caller caller = XLFS_TRY(grantee_of(call.request, body, call.identities, now));
  call.trace->caller = caller;
  const Token token = XLFS_TRY(issue_bearer_token(caller, now + context.settings().token_lifetime));
  http::Response response = json_response(dump_json(
      {{"access_token", token.text},
       {"token_type", "bearer"},
       {"issued_token_type", kAccessTokenType},
       {"scope", kOnlyScope},
       {"expires_in", std::chrono::floor<std::chrono::seconds>(token.expires - now).count()}}));
  response.headers.add("Cache-Control", "no-store");
  return response;
}

}  // namespace

Result<Caller> grantee_of(const http::Request& request, std::string_view body,
                          const Identities& identities, Timestamp now) {
  const Metadata form = XLFS_TRY(parse_form(body));
  const std::optional<Caller> client = XLFS_TRY(client_of(request, form, identities));
  const std::string_view grant = value_of(form, "grant_type");
  if (grant != "client_credentials" && grant != kTokenExchange) {
    return api_error(kUnsupportedGrantType, "the form's grant_type must be client_credentials or ",
                     kTokenExchange);
  }
  if (form.contains("scope") && value_of(form, "scope") != kOnlyScope) {
    return api_error(kInvalidScope, "the only scope is ", kOnlyScope,
                     "; for fewer rights, use a service account with a policy");
  }
  if (form.contains("requested_token_type") &&
      value_of(form, "requested_token_type") != kAccessTokenType)
    return invalid("xlfs issues only access tokens");
  if (grant == kTokenExchange) return exchange_token(form, client, identities, now);
  if (client) return *client;
  return api_error(kInvalidClient,
                   "give an access key and its secret key as client_id and client_secret");
}

void add_oauth_route(Gateway& gateway, const Context& context) {
  gateway.add({.method = "POST",
               .selector = concat(kRestPrefix, "v1/oauth/tokens"),
               .action = actions::kHandlerDecides,
               .handler = [&context](Call& call) { return grant_token(call, context); },
               .checks_own_caller = true,
               .format_error = oauth_error});
}

}  // namespace xlfs::catalog
