#include "peersync/protocol/crypto.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <array>

#include "engine/base/result.h"

namespace xlfs {
namespace {

std::string hmac_with(const EVP_MD* digest, std::string_view key, std::string_view message) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> code{};
  unsigned size = 0;
  invariant(HMAC(digest, key.data(), static_cast<int>(key.size()),
                 reinterpret_cast<const unsigned char*>(message.data()), message.size(),
                 code.data(), &size) != nullptr,
            "HMAC failed");
  return {code.begin(), code.begin() + size};
}

}  // namespace

std::string hmac_sha1(std::string_view key, std::string_view message) {
  return hmac_with(EVP_sha1(), key, message);
}

std::string hmac_sha512(std::string_view key, std::string_view message) {
  return hmac_with(EVP_sha512(), key, message);
}

bool equal_secrets(std::string_view a, std::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

std::string to_base64url(std::string_view bytes) {
  std::string text = to_base64(bytes);
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  std::erase(text, '=');
  return text;
}

std::optional<std::string> from_base64url(std::string_view text) {
  std::string padded(text);
  std::ranges::replace(padded, '-', '+');
  std::ranges::replace(padded, '_', '/');
  padded.resize((padded.size() + 3) / 4 * 4, '=');
  return from_base64(padded);
}

}  // namespace xlfs
