#include "engine/base/text.h"
#include "peersync/metrics/bearer_token.h"
#include "peersync/protocol/crypto.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

// The input is tried as a token, and as the claims of one that is rightly signed.
void fuzz(std::string_view input) {
  constexpr std::string_view kSecret = "a-secret-that-the-input-lacks";
  static const Identities kIdentities(Credentials{"user", std::string(kSecret)});
  const Timestamp now = from_unix_ns(1'800'000'000'000'000'000);
  invariant(!metrics::bearer_of(input, kIdentities, now), "a signature was guessed");

  const std::string body = concat(to_base64url(R"({"alg":"HS512"})"), '.', to_base64url(input));
  const auto caller = metrics::bearer_of(
      concat(body, '.', to_base64url(hmac_sha512(kSecret, body))), kIdentities, now);
  invariant(!caller || caller->kind == Caller::Kind::kRoot, "a token changed its bearer");
}

Seeds seeds() {
  const std::string claims = R"({"sub":"user","iss":"prometheus","exp":1900000000})";
  return {claims, concat(to_base64url(R"({"alg":"HS512"})"), '.', to_base64url(claims), ".c2ln")};
}

const Fuzzer kFuzzer("bearer_token", fuzz, seeds);

}  // namespace
}  // namespace xlfs
