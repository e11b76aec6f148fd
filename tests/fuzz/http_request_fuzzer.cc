#include <cstdint>

#include "peersync/auth/authenticate.h"
#include "peersync/http/request_stream.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace xlfs;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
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
    if (!payload || !(*payload)->read_all(size) || !stream.body_done()) break;
  }
  return 0;
}
