#pragma once

#include <string>
#include <string_view>

#include "engine/base/result.h"

// Key exchange with X25519. Keys are 32 raw bytes, and any 32 random bytes make a private key.
namespace xlfs {

constexpr size_t kExchangeKeyBytes = 32;

std::string public_key_of(std::string_view private_key);
// The secret that the other side computes too. Fails for a public key that is not valid.
Result<std::string> agreed_secret(std::string_view private_key, std::string_view public_key);

}  // namespace xlfs
