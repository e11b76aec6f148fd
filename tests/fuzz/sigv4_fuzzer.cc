#include "engine/base/text.h"
#include "peersync/auth/authenticate.h"
#include "peersync/http/syntax.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

constexpr std::string_view kTime = "20260301T180000Z";
constexpr std::string_view kScope = "user/20260301/us-east-1/s3/aws4_request";

void check(const http::Request& request) {
  static const Identities kIdentities(Credentials{"user", "a-secret-that-the-input-lacks"});
  const auto proof = authenticate(request, kIdentities, *sigv4::parse_time(kTime));
  invariant(!proof || proof->caller.kind == Caller::Kind::kAnonymous, "a signature was guessed");
}

// Each line of the input takes the place of one field of a well-formed request, so that the fuzzer
// starts deep in the parser. An empty line leaves its field as it is.
void fuzz(std::string_view input) {
  const auto lines = split(input, '\n');
  const auto field = [&lines](size_t index, std::string_view usual) {
    return std::string(index < lines.size() && !lines[index].empty() ? lines[index] : usual);
  };
  const std::string credential = field(0, kScope);
  const std::string names = field(1, "host;x-amz-date");
  const std::string time = field(2, kTime);
  const std::string signature = field(3, "00");

  http::Request in_headers{.method = "GET", .path = field(4, "/bucket/key")};
  in_headers.headers.add("Host", "site");
  in_headers.headers.add(field(5, "Accept"), field(6, "*/*"));
  in_headers.raw_query = field(7, "");
  http::Request in_query = in_headers;

  in_headers.headers.add("X-Amz-Date", time);
  in_headers.headers.add("Authorization",
                         field(8, concat(sigv4::kAlgorithm, " Credential=", credential,
                                         ", SignedHeaders=", names, ", Signature=", signature)));
  check(in_headers);

  in_query.raw_query +=
      concat("&X-Amz-Algorithm=", sigv4::kAlgorithm, "&X-Amz-Credential=", credential,
             "&X-Amz-SignedHeaders=", names, "&X-Amz-Date=", time,
             "&X-Amz-Expires=", field(9, "60"), "&X-Amz-Signature=", signature);
  if (const auto parameters = http::parse_query(in_query.raw_query)) {
    in_query.query.insert(parameters->begin(), parameters->end());
    check(in_query);
  }
}

Seeds seeds() {
  return {concat(kScope, "\nhost\n", sigv4::format_time(*sigv4::parse_time(kTime)), '\n',
                 to_hex("signature")),
          concat("\n\n\n\n", http::encode_path("/bucket/a b"),
                 "\nX-Amz-Meta-A\nb\nacl=&a=b\n\n604800")};
}

const Fuzzer kFuzzer("sigv4", fuzz, seeds);

}  // namespace
}  // namespace xlfs
