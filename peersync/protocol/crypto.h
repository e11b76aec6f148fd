#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/crypto/primitives.h"

namespace xlfs {

using crypto::from_base64;
using crypto::hmac_sha256;
using crypto::to_base64;

// Both give raw bytes, not hex.
std::string hmac_sha1(std::string_view key, std::string_view message);
std::string hmac_sha512(std::string_view key, std::string_view message);

// Compares in constant time, so the time does not reveal where the two differ.
bool equal_secrets(std::string_view a, std::string_view b);

// Base64 with the alphabet of URLs and tokens, and without padding.
std::string to_base64url(std::string_view bytes);
std::optional<std::string> from_base64url(std::string_view text);

}  // namespace xlfs
