#include "peersync/auth/authenticate.h"
#include "peersync/auth/form_policy.h"
#include "peersync/auth/sigv2.h"
#include "peersync/bucket/cors_rules.h"
#include "peersync/protocol/crypto.h"
#include "tests/fuzz/fuzzer.h"

// What a web page sends: forms and their policies, SigV2 URLs, and the questions of CORS.
namespace xlfs {
namespace {

const Identities kSite(Credentials{"user", "a-secret-that-the-input-lacks"});

// Gives a body a few bytes at a time, so that every boundary is split.
class TricklingReader : public http::MemoryReader {
 public:
  using MemoryReader::MemoryReader;
  Result<size_t> read(std::span<char> out) override {
    return MemoryReader::read(out.first(std::min<size_t>(out.size(), 3)));
  }
};

Result<std::pair<FormFields, std::string>> read_form(http::BodyReader& body) {
  const auto form = XLFS_TRY(FormReader::open(body, "multipart/form-data; boundary=\"b\""));
  return std::pair(form->fields(), XLFS_TRY(form->read_all(size_t{1} << 20)));
}

void fuzz_form(std::string_view input) {
  http::MemoryReader whole(input);
  TricklingReader pieces(input);
  const auto form = read_form(whole);
  const auto again = read_form(pieces);
  invariant(form.ok() == again.ok() && (!form || *form == *again), "a form depends on its pieces");
  if (const auto policy = FormPolicy::parse(to_base64(input))) {
    invariant(!policy->check({{"unmentioned", std::string(input) + 'x'}}, {}) ||
                  !policy->conditions.empty(),
              "a policy lets in a field that it does not mention");
  }
  if (!form) return;
  const auto caller = authenticate_form(form->first, kSite, {});
  invariant(!caller || caller->kind == Caller::Kind::kAnonymous, "a form's signature was guessed");
}

void fuzz(std::string_view input) {
  if (input.size() > size_t{32} << 10) return;
  fuzz_form(input);
  if (const auto parameters = http::parse_query(input)) {
    http::Request request{.method = "GET", .path = "/b/k", .raw_path = "/b/k"};
    request.query.insert(parameters->begin(), parameters->end());
    sigv2::move_fields_to_headers(request);
    const auto proof = authenticate(request, kSite, {});
    invariant(!proof || proof->caller.kind == Caller::Kind::kAnonymous, "a signature was guessed");
  }
  if (const auto stored = accept_cors(input)) {
    for (const CorsRule& rule : parse_cors(*stored).take()) {
      invariant(rule.allows(rule.origins.front(), rule.methods.front(), ""),
                "a rule does not allow what it names");
      static_cast<void>(rule.allows(input, "GET", input));
    }
  }
}

Seeds seeds() {
  const auto field = [](std::string_view name, std::string_view value) {
    return concat("--b\r\nContent-Disposition: form-data; name=\"", name, "\"\r\n\r\n", value,
                  "\r\n");
  };
  return {field("AWSAccessKeyId", "user") + field("policy", "e30=") + field("signature", "AA==") +
              field("file", "\r\n--data") + field("submit", "Send") + "--b--\r\n",
          R"({"expiration":"2040-01-01T00:00:00Z","conditions":[{"bucket":"b"},)"
          R"(["starts-with","$key","a/"],["content-length-range",1,"9"]]})",
          "AWSAccessKeyId=user&Expires=4102444800&Signature=AA%3D%3D&x-amz-meta-a=b&uploads",
          "<CORSConfiguration><CORSRule><AllowedOrigin>https://*.example</AllowedOrigin>"
          "<AllowedMethod>GET</AllowedMethod><AllowedHeader>*</AllowedHeader>"
          "<MaxAgeSeconds>5</MaxAgeSeconds></CORSRule></CORSConfiguration>"};
}

const Fuzzer kFuzzer("browser", fuzz, seeds);

}  // namespace
}  // namespace xlfs
