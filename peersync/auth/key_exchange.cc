#include "peersync/auth/key_exchange.h"

#include <openssl/evp.h>

#include <memory>

namespace xlfs {
namespace {

using ExchangeKey = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;

ExchangeKey load_key(decltype(EVP_PKEY_new_raw_private_key)* make, std::string_view bytes) {
  return {make(EVP_PKEY_X25519, nullptr, reinterpret_cast<const unsigned char*>(bytes.data()),
               bytes.size()),
          EVP_PKEY_free};
}

}  // namespace

std::string public_key_of(std::string_view private_key) {
  const ExchangeKey key = load_key(EVP_PKEY_new_raw_private_key, private_key);
  std::string bytes(kExchangeKeyBytes, '\0');
  size_t size = bytes.size();
  invariant(key && EVP_PKEY_get_raw_public_key(
                       key.get(), reinterpret_cast<unsigned char*>(bytes.data()), &size) == 1,
            "OpenSSL has no X25519");
  return bytes;
}

Result<std::string> agreed_secret(std::string_view private_key, std::string_view public_key) {
  const ExchangeKey own = load_key(EVP_PKEY_new_raw_private_key, private_key);
  const ExchangeKey other = load_key(EVP_PKEY_new_raw_public_key, public_key);
  const std::unique_ptr<EVP_PKEY_CTX, decltype(&EVP_PKEY_CTX_free)> context(
      own && other ? EVP_PKEY_CTX_new(own.get(), nullptr) : nullptr, EVP_PKEY_CTX_free);
  std::string secret(kExchangeKeyBytes, '\0');
  size_t size = secret.size();
  if (context && EVP_PKEY_derive_init(context.get()) == 1 &&
      EVP_PKEY_derive_set_peer(context.get(), other.get()) == 1 &&
      EVP_PKEY_derive(context.get(), reinterpret_cast<unsigned char*>(secret.data()), &size) == 1) {
    return secret;
  }
  return invalid("the other site's public key is not valid");
}

}  // namespace xlfs
