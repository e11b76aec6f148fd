#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/crypto/primitives.h"

namespace xlfs {

using crypto::from_base64;
using crypto::hmac_sha256;
using crypto::to_base64;

// Raw bytes.
std::string hmac_sha512(std::string_view key, std::string_view message);

// Takes the same time wherever the two differ.
bool equal_secrets(std::string_view a, std::string_view b);

// The alphabet of URLs and tokens, without padding.
std::string to_base64url(std::string_view bytes);
std::optional<std::string> from_base64url(std::string_view text);

}  // namespace xlfs
