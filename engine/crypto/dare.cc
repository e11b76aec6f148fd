#include "engine/crypto/dare.h"

#include "engine/base/little_endian.h"
#include "engine/base/uuid.h"

namespace xlfs::dare {
namespace {

using crypto::Cipher;

// A header is the version, the cipher, the length less 1, and the stream's nonce.
constexpr char kDareVersion = 0x20;
constexpr size_t kFieldBytes = 4;
constexpr uint8_t kLastBit = 0x80;

std::string header_for(Cipher cipher, size_t plain_bytes, std::string_view nonce, bool is_last) {
  std::string header{kDareVersion, static_cast<char>(cipher == Cipher::kAesGcm ? 0 : 1)};
  append_little_endian(header, plain_bytes - 1, 2);
  header += nonce;
  const auto first = static_cast<uint8_t>(nonce[0]);
  header[kFieldBytes] = static_cast<char>(is_last ? first | kLastBit : first & ~kLastBit);
  return header;
}

std::string nonce_for(std::string_view header, uint64_t number) {
  std::string nonce(header.substr(kFieldBytes, crypto::kNonceBytes - 4));
  append_little_endian(nonce, load_little_endian(header.substr(kHeaderBytes - 4)) ^ number, 4);
  return nonce;
}

}  // namespace

uint64_t stored_size(uint64_t plain_bytes) {
  return plain_bytes + (plain_bytes + kPlainBytes - 1) / kPlainBytes * kOverheadBytes;
}

std::optional<uint64_t> plain_size(uint64_t stored_bytes) {
  const uint64_t rest = stored_bytes % kPackageBytes;
  if (rest != 0 && rest <= kOverheadBytes) return std::nullopt;
  return stored_bytes / kPackageBytes * kPlainBytes + (rest == 0 ? 0 : rest - kOverheadBytes);
}

Sealer::Sealer(std::string key) : key_(std::move(key)), nonce_(random_bytes(crypto::kNonceBytes)) {}

void Sealer::seal(uint64_t first, std::string_view plain, bool ends, std::string& out) const {
  crypto::Aead cipher(key_);
  out.reserve(out.size() + stored_size(plain.size()));
  for (uint64_t number = first; !plain.empty(); ++number) {
    const std::string_view piece = plain.substr(0, kPlainBytes);
    plain.remove_prefix(piece.size());
    const std::string header =
        header_for(Cipher::kAesGcm, piece.size(), nonce_, ends && plain.empty());
    out += header;
    cipher.seal(nonce_for(header, number), header.substr(0, kFieldBytes), piece, out);
  }
}

bool open(std::string_view key, uint64_t first, std::string_view stored, bool ends,
          std::string& out) {
  if (stored.empty()) return true;
  if (!plain_size(stored.size())) return false;
  const Cipher kind = stored[1] == 0 ? Cipher::kAesGcm : Cipher::kChaCha20Poly1305;
  const std::string_view nonce = stored.substr(kFieldBytes, crypto::kNonceBytes);
  crypto::Aead cipher(key, kind);
  out.reserve(out.size() + stored.size());
  for (uint64_t number = first; !stored.empty(); ++number) {
    const std::string_view package = stored.substr(0, kPackageBytes);
    stored.remove_prefix(package.size());
    const std::string header =
        header_for(kind, package.size() - kOverheadBytes, nonce, ends && stored.empty());
    if (!package.starts_with(header) ||
        !cipher.open(nonce_for(header, number), package.substr(0, kFieldBytes),
                     package.substr(kHeaderBytes), out)) {
      return false;
    }
  }
  return true;
}

std::string seal_all(std::string key, std::string_view plain) {
  std::string stored;
  Sealer(std::move(key)).seal(0, plain, true, stored);
  return stored;
}

std::optional<std::string> open_all(std::string_view key, std::string_view stored) {
  std::string plain;
  return open(key, 0, stored, true, plain) ? std::optional(std::move(plain)) : std::nullopt;
}

}  // namespace xlfs::dare
