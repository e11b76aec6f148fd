#include "catalog/rest/oauth.h"
#include "engine/base/text.h"
#include "peersync/auth/tokens.h"
#include "peersync/protocol/crypto.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

const Timestamp kNow = from_unix_ns(1'800'000'000'000'000'000);

// The input is tried as a token, as its bytes, as a form that asks for one, and as a credential.
void fuzz(std::string_view input) {
  static const Identities kIdentities(Credentials{"user", to_hex(random_bytes(16))});
  for (const std::string& token : {std::string(input), to_base64url(input)}) {
    invariant(!open_bearer_token(token, kIdentities, kNow) &&
                  !open_session_token("key", token, kIdentities, kNow),
              "a token was accepted that this site did not sign");
  }
  http::Request request;
  invariant(!catalog::grantee_of(request, input, kIdentities, kNow), "a form needed no secret");
  request.headers.add("Authorization", "Basic " + to_base64(input));
  invariant(!catalog::grantee_of(request, "grant_type=client_credentials", kIdentities, kNow),
            "a credential needed no secret");

  const Caller root = *kIdentities.find("user");
  const TemporaryCredentials made = issue_credentials(root, kNow + 1s, input).take();
  const std::string& token = made.session_token.text;
  const Caller caller = open_session_token(made.keys.access_key, token, kIdentities, kNow).take();
  invariant(caller.kind == Caller::Kind::kAccount &&
                (input.empty() || caller.session_policies.at(0) == input),
            "temporary credentials lost their limits");
  invariant(!open_session_token(made.keys.access_key, token, kIdentities, kNow + 1s),
            "temporary credentials outlived their time");
  invariant(!open_bearer_token(token, kIdentities, kNow), "a session token served as a bearer's");
}

Seeds seeds() {
  const Caller other = *Identities(Credentials{"user", "another-secret"}).find("user");
  const std::string bearer = issue_bearer_token(other, kNow + 1h)->text;
  return {bearer, *from_base64url(issue_credentials(other, kNow + 1h, "{}")->session_token.text),
          "user:another-secret", "grant_type=client_credentials&client_id=user&client_secret=x",
          "grant_type=urn:ietf:params:oauth:grant-type:token-exchange&subject_token_type=urn:ietf:"
          "params:oauth:token-type:access_token&subject_token=" +
              bearer};
}

const Fuzzer kFuzzer("tokens", fuzz, seeds);

}  // namespace
}  // namespace xlfs
