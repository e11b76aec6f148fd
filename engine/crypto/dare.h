#pragma once

#include <cstdint>

#include "engine/crypto/primitives.h"

// DARE 2.0, the format of an encrypted stream: numbered packages that can be decrypted one by one.
// All but the last are full, and the last is marked as such. An empty stream has no packages.
namespace xlfs::dare {

constexpr uint64_t kPlainBytes = uint64_t{64} << 10;
constexpr uint64_t kHeaderBytes = 16;
constexpr uint64_t kOverheadBytes = kHeaderBytes + crypto::kTagBytes;
constexpr uint64_t kPackageBytes = kPlainBytes + kOverheadBytes;

uint64_t stored_size(uint64_t plain_bytes);
// Empty for a size that no stream has.
std::optional<uint64_t> plain_size(uint64_t stored_bytes);

// Encrypts one stream, which has a random nonce of its own. Thread-safe.
class Sealer {
 public:
  explicit Sealer(std::string key);

  // Appends to `out` the packages of `plain`, numbered from `first`. They must all be full, unless
  // this `ends` the stream. A number may be sealed again only with the same bytes.
  void seal(uint64_t first, std::string_view plain, bool ends, std::string& out) const;

 private:
  std::string key_;
  std::string nonce_;
};

// The inverse of Sealer::seal. False if any package is not authentic, or is out of place.
bool open(std::string_view key, uint64_t first, std::string_view stored, bool ends,
          std::string& out);

std::string seal_all(std::string key, std::string_view plain);
std::optional<std::string> open_all(std::string_view key, std::string_view stored);

}  // namespace xlfs::dare
