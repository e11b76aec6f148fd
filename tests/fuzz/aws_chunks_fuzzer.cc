#include <cstdint>

#include "peersync/auth/aws_chunks.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace xlfs;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  http::MemoryReader unsigned_input(input);
  const auto decoded = ChunkDecoder(unsigned_input, std::nullopt).read_all(size);
  invariant(!decoded.is(ErrorCode::kTooLarge), "decoding made a body longer");
  http::MemoryReader signed_input(input);
  ChunkDecoder checked(signed_input, sigv4::Signer("secret", "20260301T180000Z", "us-east-1"));
  static_cast<void>(checked.read_all(size));
  return 0;
}
