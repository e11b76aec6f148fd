#include "peersync/auth/sealed_body.h"

#include <argon2.h>
#include <openssl/evp.h>

#include <memory>

#include "engine/base/text.h"
#include "engine/base/uuid.h"

namespace xlfs {
namespace {

enum Suite : char { kArgonAes = 0, kArgonChaCha = 1, kPbkdfAes = 2 };

constexpr size_t kSaltBytes = 32;
constexpr size_t kNonceBytes = 8;
constexpr size_t kHeadBytes = kSaltBytes + 1 + kNonceBytes;
constexpr size_t kKeyBytes = 32;
constexpr size_t kTagBytes = 16;
constexpr size_t kFragmentBytes = 16384;

const unsigned char* raw(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

unsigned char* raw_out(std::string& bytes) {
  return reinterpret_cast<unsigned char*>(bytes.data());
}

int length(std::string_view bytes) {
  return static_cast<int>(bytes.size());
}

Error unreadable() {
  return {ErrorCode::kInvalidArgument, "the body is not encrypted with the request's secret key"};
}

Result<std::string> derive_key(std::string_view password, std::string_view head) {
  std::string key(kKeyBytes, '\0');
  const char suite = head[kSaltBytes];
  if (suite != kArgonAes && suite != kArgonChaCha && suite != kPbkdfAes) return unreadable();
  const bool derived =
      suite == kPbkdfAes
          ? PKCS5_PBKDF2_HMAC(password.data(), length(password), raw(head), kSaltBytes, 8192,
                              EVP_sha256(), kKeyBytes, raw_out(key)) == 1
          : argon2id_hash_raw(1, 65536, 4, password.data(), password.size(), head.data(),
                              kSaltBytes, key.data(), key.size()) == ARGON2_OK;
  if (!derived) return Error{ErrorCode::kBusy, "there is too little memory to derive a key"};
  return key;
}

// Sealing appends the tag to `input`; opening takes it off and checks it.
Result<std::string> crypt_fragment(bool seal, std::string_view key, std::string_view head,
                                   uint32_t number, std::string_view associated,
                                   std::string_view input) {
  if (!seal && input.size() < kTagBytes) return unreadable();
  std::string tag =
      seal ? std::string(kTagBytes, '\0') : std::string(input.substr(input.size() - kTagBytes));
  if (!seal) input.remove_suffix(kTagBytes);
  std::string iv(head.substr(kSaltBytes + 1));
  for (int shift = 0; shift < 32; shift += 8) iv += static_cast<char>(number >> shift);

  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> owner(EVP_CIPHER_CTX_new(),
                                                                         EVP_CIPHER_CTX_free);
  EVP_CIPHER_CTX* context = owner.get();
  const EVP_CIPHER* cipher =
      head[kSaltBytes] == kArgonChaCha ? EVP_chacha20_poly1305() : EVP_aes_256_gcm();
  std::string output(input.size(), '\0');
  int size = 0;
  const bool done =
      EVP_CipherInit_ex(context, cipher, nullptr, raw(key), raw(iv), seal ? 1 : 0) == 1 &&
      EVP_CipherUpdate(context, nullptr, &size, raw(associated), length(associated)) == 1 &&
      EVP_CipherUpdate(context, raw_out(output), &size, raw(input), length(input)) == 1 &&
      (seal || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, kTagBytes, tag.data()) == 1) &&
      EVP_CipherFinal_ex(context, raw_out(output) + output.size(), &size) == 1 &&
      (!seal || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, kTagBytes, tag.data()) == 1);
  if (!done) return unreadable();
  return seal ? output + tag : output;
}

Result<std::string> crypt(bool seal, std::string_view password, std::string_view head,
                          std::string_view input) {
  const std::string key = XLFS_TRY(derive_key(password, head));
  const std::string stream_tag = XLFS_TRY(crypt_fragment(true, key, head, 0, "", ""));
  const size_t step = kFragmentBytes + (seal ? 0 : kTagBytes);
  std::string output;
  for (uint32_t number = 1;; ++number, input.remove_prefix(step)) {
    const bool last = input.size() <= step;
    output += XLFS_TRY(crypt_fragment(
        seal, key, head, number, concat(last ? '\x80' : '\0', stream_tag), input.substr(0, step)));
    if (last) return output;
  }
}

}  // namespace

Result<std::string> seal_body(std::string_view password, std::string_view text) {
  std::string head = random_bytes(kHeadBytes);
  head[kSaltBytes] = kArgonAes;
  return head + XLFS_TRY(crypt(true, password, head, text));
}

Result<std::string> open_sealed_body(std::string_view password, std::string_view sealed) {
  if (sealed.size() < kHeadBytes + kTagBytes) return unreadable();
  return crypt(false, password, sealed.substr(0, kHeadBytes), sealed.substr(kHeadBytes));
}

}  // namespace xlfs
