// The first byte says whether the rest is a whole sealed body, or a first frame that is then sealed
// with the right secret, as a peer could.

#include "engine/base/codec.h"
#include "engine/base/digest.h"
#include "engine/base/little_endian.h"
#include "engine/base/text.h"
#include "engine/crypto/primitives.h"
#include "peersync/gateway/sealed_call.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

void fuzz(std::string_view input) {
  if (input.size() == 0) return;
  const bool is_from_a_peer = input[0] % 2 == 0;
  std::string body(input.substr(1));
  if (is_from_a_peer) {
    const std::string nothing(16, '\0');
    crypto::Aead cipher(
        crypto::hmac_sha256("secret", concat("xlfs sealed call 2\n", nothing, nothing, nothing)));
    std::string sealed = nothing + nothing;
    append_little_endian(sealed, body.size(), 4);
    cipher.seal(std::string(crypto::kNonceBytes, '\0'), "", body, sealed);
    body = std::move(sealed);
  }
  http::MemoryReader reader(body);
  const auto handle = [&](const SealedEnds&, http::Request& request) {
    invariant(is_from_a_peer, "a forged call was opened");
    return http::Response{.status = request.body->read_all(1 << 20) ? 200 : 400};
  };
  static_cast<void>(answer_sealed(
      {.body = &reader}, {Uuid(), Timestamp(),
                          [](const Uuid&) { return std::vector<std::string>{"secret"}; }, handle}));
}

Seeds seeds() {
  const std::string head = Encoder()
                               .signed_number(0)
                               .bytes("POST")
                               .bytes("/path")
                               .number(0)
                               .number(1)
                               .bytes("name")
                               .bytes("value")
                               .number(0)
                               .take();
  return {'\0' + head, '\1' + std::string(32, '\0') + head};
}

const Fuzzer kFuzzer("sealed_call", fuzz, seeds);

}  // namespace
}  // namespace xlfs
