#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct evp_cipher_ctx_st;

// What encryption at rest takes from OpenSSL. Keys and results are raw bytes.
namespace xlfs::crypto {

constexpr size_t kKeyBytes = 32;
constexpr size_t kNonceBytes = 12;
constexpr size_t kTagBytes = 16;

std::string hmac_sha256(std::string_view key, std::string_view message);

std::string to_base64(std::string_view bytes);
// Takes only what to_base64() gives.
std::optional<std::string> from_base64(std::string_view text);

enum class Cipher { kAesGcm, kChaCha20Poly1305 };

// Authenticated encryption with one key. A sealed message is its ciphertext and then its tag. For
// one thread at a time.
class Aead {
 public:
  explicit Aead(std::string_view key, Cipher cipher = Cipher::kAesGcm);

  // Appends to `out`. A nonce must never be used for two messages.
  void seal(std::string_view nonce, std::string_view associated, std::string_view plain,
            std::string& out);
  // Appends to `out`. If the message is not authentic, gives false and leaves `out` as it was.
  bool open(std::string_view nonce, std::string_view associated, std::string_view sealed,
            std::string& out);

 private:
  void run(bool seals, std::string_view nonce, std::string_view associated, std::string_view input,
           char* output);

  std::unique_ptr<evp_cipher_ctx_st, void (*)(evp_cipher_ctx_st*)> context_;
};

}  // namespace xlfs::crypto
