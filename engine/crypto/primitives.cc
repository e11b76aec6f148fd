#include "engine/crypto/primitives.h"

#include <openssl/evp.h>
#include <openssl/params.h>

#include <array>
#include <climits>

#include "engine/base/result.h"

namespace xlfs::crypto {
namespace {

const unsigned char* as_input(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

unsigned char* as_output(char* bytes) {
  return reinterpret_cast<unsigned char*>(bytes);
}

int length_of(std::string_view bytes) {
  invariant(bytes.size() <= INT_MAX, "a message is too long for OpenSSL");
  return static_cast<int>(bytes.size());
}

void check(int status) {
  invariant(status == 1, "OpenSSL lacks a cipher that encryption at rest needs");
}

// Fetched once, because OpenSSL otherwise looks the algorithm up under a lock for each key.
const EVP_CIPHER* algorithm(Cipher cipher) {
  static const EVP_CIPHER* const kAes = EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr);
  static const EVP_CIPHER* const kChaCha = EVP_CIPHER_fetch(nullptr, "ChaCha20-Poly1305", "-fips");
  return cipher == Cipher::kAesGcm ? kAes : kChaCha;
}

std::shared_ptr<EVP_MAC_CTX> new_hmac_context() {
  static EVP_MAC* const kHmac = EVP_MAC_fetch(nullptr, "HMAC", nullptr);
  std::string digest = "SHA256";
  const std::array parameters{OSSL_PARAM_construct_utf8_string("digest", digest.data(), 0),
                              OSSL_PARAM_construct_end()};
  EVP_MAC_CTX* const context = kHmac == nullptr ? nullptr : EVP_MAC_CTX_new(kHmac);
  invariant(context != nullptr && EVP_MAC_CTX_set_params(context, parameters.data()) == 1,
            "OpenSSL lacks HMAC");
  return {context, EVP_MAC_CTX_free};
}

}  // namespace

std::string hmac_sha256(std::string_view key, std::string_view message) {
  // Kept, because OpenSSL otherwise looks both algorithms up under a lock for each message.
  thread_local const auto context = new_hmac_context();
  std::string digest(kKeyBytes, '\0');
  size_t size = 0;
  invariant(
      EVP_MAC_init(context.get(), as_input(key.empty() ? "" : key), key.size(), nullptr) == 1 &&
          EVP_MAC_update(context.get(), as_input(message), message.size()) == 1 &&
          EVP_MAC_final(context.get(), as_output(digest.data()), &size, digest.size()) == 1,
      "HMAC failed");
  return digest;
}

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(as_output(text.data()), as_input(bytes), length_of(bytes)));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes(text.size() / 4 * 3, '\0');
  if (text.size() % 4 != 0 ||
      EVP_DecodeBlock(as_output(bytes.data()), as_input(text), length_of(text)) < 0) {
    return std::nullopt;
  }
  bytes.resize(bytes.size() - (text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0));
  return to_base64(bytes) == text ? std::optional(std::move(bytes)) : std::nullopt;
}

Aead::Aead(std::string_view key, Cipher cipher)
    : context_(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free) {
  invariant(context_ && key.size() == kKeyBytes, "a cipher needs a key of 32 bytes");
  check(EVP_CipherInit_ex(context_.get(), algorithm(cipher), nullptr, as_input(key), nullptr, 1));
}

void Aead::run(bool seals, std::string_view nonce, std::string_view associated,
               std::string_view input, char* output) {
  invariant(nonce.size() == kNonceBytes, "a cipher needs a nonce of 12 bytes");
  EVP_CIPHER_CTX* const context = context_.get();
  int count = 0;
  check(EVP_CipherInit_ex(context, nullptr, nullptr, nullptr, as_input(nonce), seals ? 1 : 0));
  if (!associated.empty()) {
    check(EVP_CipherUpdate(context, nullptr, &count, as_input(associated), length_of(associated)));
  }
  if (!input.empty()) {
    check(EVP_CipherUpdate(context, as_output(output), &count, as_input(input), length_of(input)));
  }
}

void Aead::seal(std::string_view nonce, std::string_view associated, std::string_view plain,
                std::string& out) {
  const size_t start = out.size();
  out.resize(start + plain.size() + kTagBytes);
  run(true, nonce, associated, plain, out.data() + start);
  unsigned char* const tag = as_output(out.data() + start + plain.size());
  int count = 0;
  check(EVP_CipherFinal_ex(context_.get(), tag, &count));
  check(EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_GET_TAG, kTagBytes, tag));
}

bool Aead::open(std::string_view nonce, std::string_view associated, std::string_view sealed,
                std::string& out) {
  if (sealed.size() < kTagBytes) return false;
  const size_t start = out.size();
  const size_t size = sealed.size() - kTagBytes;
  out.resize(start + size);
  run(false, nonce, associated, sealed.substr(0, size), out.data() + start);
  std::array<char, kTagBytes> tag{};
  sealed.copy(tag.data(), tag.size(), size);
  check(EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_SET_TAG, kTagBytes, tag.data()));
  int count = 0;
  if (EVP_CipherFinal_ex(context_.get(), as_output(tag.data()), &count) == 1) return true;
  out.resize(start);
  return false;
}

}  // namespace xlfs::crypto
