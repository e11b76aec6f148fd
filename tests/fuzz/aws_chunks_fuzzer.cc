#include "peersync/auth/aws_chunks.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

void fuzz(std::string_view input) {
  http::MemoryReader unsigned_input(input);
  const auto decoded = ChunkDecoder(unsigned_input, std::nullopt).read_all(input.size());
  invariant(!decoded.is(ErrorCode::kTooLarge), "decoding made a body longer");
  http::MemoryReader signed_input(input);
  ChunkDecoder checked(signed_input, sigv4::Signer("secret", "20260301T180000Z", "us-east-1"));
  static_cast<void>(checked.read_all(input.size()));
}

Seeds seeds() {
  Seeds seeds;
  for (const std::string& body : {std::string("hello"), std::string(1000, 'x')}) {
    http::MemoryReader reader(body);
    ChunkEncoder encoder(reader, body.size(),
                         sigv4::Signer("secret", "20260301T180000Z", "us-east-1"));
    seeds.push_back(encoder.read_all(ChunkEncoder::encoded_size(body.size())).take());
  }
  return seeds;
}

const Fuzzer kFuzzer("aws_chunks", fuzz, seeds);

}  // namespace
}  // namespace xlfs
