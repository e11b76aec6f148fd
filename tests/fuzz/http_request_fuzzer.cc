#include "peersync/auth/authenticate.h"
#include "peersync/http/request_stream.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

void fuzz(std::string_view input) {
  const Identities identities(Credentials{"key", "secret"});
  const Timestamp now = *sigv4::parse_time("20260301T180000Z");
  http::MemoryReader bytes(input);
  http::RequestStream stream(bytes, 4096);
  while (const auto request = stream.next()) {
    const auto proof = authenticate(*request, identities, now);
    invariant(!proof || proof->caller.kind == Caller::Kind::kAnonymous, "a signature was guessed");
    static_cast<void>(http::parse_date(request->headers.get("date")));
    const auto range = http::parse_range(request->headers.get("range"), 100);
    invariant(!range || range->offset + range->size_bytes <= 100, "a range passes the end");
    const auto payload = Payload::open(*request, {std::string(request->headers.get("form"))}, true);
    if (!payload || !(*payload)->read_all(input.size()) || !stream.body_done()) break;
  }
}

Seeds seeds() {
  return {concat("GET ", http::encode_path("/bucket/a b"),
                 "?versionId=null HTTP/1.1\r\nHost: h\r\nRange: bytes=1-9\r\nDate: ",
                 http::format_date(Timestamp()), "\r\n\r\n"),
          "PUT /b/k HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n",
          "PUT /b/k HTTP/1.1\r\nHost: h\r\nForm: UNSIGNED-PAYLOAD\r\nContent-Length: 3\r\n\r\nabc"};
}

const Fuzzer kFuzzer("http_request", fuzz, seeds);

}  // namespace
}  // namespace xlfs
