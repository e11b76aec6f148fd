#pragma once

#include "engine/crypto/primitives.h"

// The encrypted stream of MinIO's documents and admin bodies: numbered fragments of 16 KiB, of
// which the last is marked as such.
namespace xlfs::crypto {

constexpr size_t kStreamNonceBytes = 8;

std::string seal_fragments(std::string_view key, Cipher cipher, std::string_view nonce,
                           std::string_view plain);
// Empty unless all of it is authentic.
std::optional<std::string> open_fragments(std::string_view key, Cipher cipher,
                                          std::string_view nonce, std::string_view sealed);

}  // namespace xlfs::crypto
