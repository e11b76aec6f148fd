#include "peersync/auth/sealed_body.h"

#include <argon2.h>
#include <openssl/evp.h>

#include "engine/base/uuid.h"
#include "engine/crypto/fragments.h"

namespace xlfs {
namespace {

enum Suite : char { kArgonAes = 0, kArgonChaCha = 1, kPbkdfAes = 2 };

constexpr size_t kSaltBytes = 32;
constexpr size_t kHeadBytes = kSaltBytes + 1 + crypto::kStreamNonceBytes;

Error unreadable() {
  return invalid("the body is not encrypted with the request's secret key");
}

Result<std::string> derive_key(std::string_view password, std::string_view head) {
  std::string key(crypto::kKeyBytes, '\0');
  const char suite = head[kSaltBytes];
  if (suite != kArgonAes && suite != kArgonChaCha && suite != kPbkdfAes) return unreadable();
  const auto* salt = reinterpret_cast<const unsigned char*>(head.data());
  auto* out = reinterpret_cast<unsigned char*>(key.data());
  const bool derived =
      suite == kPbkdfAes
          ? PKCS5_PBKDF2_HMAC(password.data(), static_cast<int>(password.size()), salt, kSaltBytes,
                              8192, EVP_sha256(), crypto::kKeyBytes, out) == 1
          : argon2id_hash_raw(1, 65536, 4, password.data(), password.size(), salt, kSaltBytes, out,
                              key.size()) == ARGON2_OK;
  if (!derived) return Error(ErrorCode::kBusy, "there is too little memory to derive a key");
  return key;
}

crypto::Cipher cipher_of(std::string_view head) {
  return head[kSaltBytes] == kArgonChaCha ? crypto::Cipher::kChaCha20Poly1305
                                          : crypto::Cipher::kAesGcm;
}

}  // namespace

Result<std::string> seal_body(std::string_view password, std::string_view text) {
  std::string head = random_bytes(kHeadBytes);
  head[kSaltBytes] = kArgonAes;
  const std::string key = XLFS_TRY(derive_key(password, head));
  return head + crypto::seal_fragments(key, cipher_of(head), head.substr(kSaltBytes + 1), text);
}

Result<std::string> open_sealed_body(std::string_view password, std::string_view sealed) {
  if (sealed.size() < kHeadBytes + crypto::kTagBytes) return unreadable();
  const std::string_view head = sealed.substr(0, kHeadBytes);
  const std::string key = XLFS_TRY(derive_key(password, head));
  auto text = crypto::open_fragments(key, cipher_of(head), head.substr(kSaltBytes + 1),
                                     sealed.substr(kHeadBytes));
  if (!text) return unreadable();
  return std::move(*text);
}

}  // namespace xlfs
