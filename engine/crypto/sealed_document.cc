#include "engine/crypto/sealed_document.h"

#include <nlohmann/json.hpp>

#include "engine/api/metadata_keys.h"
#include "engine/base/little_endian.h"
#include "engine/crypto/fragments.h"

namespace xlfs::sealed_document {
namespace {

using crypto::Cipher;

constexpr char kVersion = 1;
constexpr size_t kLengthBytes = 4;
constexpr size_t kMaxHeaderBytes = 4 * kKiB;
constexpr std::string_view kAes = "AES-256-GCM";

std::string text_at(const nlohmann::json& header, const char* name) {
  const auto found = header.find(name);
  return found != header.end() && found->is_string() ? found->get<std::string>() : "";
}

// Takes the header off a sealed document. The result is no object if the header is damaged.
nlohmann::json take_header(std::string_view& bytes) {
  const uint64_t length = load_little_endian(bytes.substr(1, kLengthBytes));
  if (length > kMaxHeaderBytes || bytes.size() < 1 + kLengthBytes + length) return {};
  const std::string_view header = bytes.substr(1 + kLengthBytes, length);
  bytes.remove_prefix(1 + kLengthBytes + length);
  return nlohmann::json::parse(header, nullptr, false);
}

}  // namespace

std::optional<std::string> master_key_id(std::string_view bytes) {
  if (!bytes.starts_with(kVersion)) return std::nullopt;
  const nlohmann::json header = take_header(bytes);
  if (text_at(header, "kmskey").empty()) return std::nullopt;
  return text_at(header, "keyid");
}

Result<std::string> open(const KeyRing& ring, std::string_view key, std::string_view bytes) {
  if (!bytes.starts_with(kVersion)) return std::string(bytes);
  const std::string path = sealing_path(keys::kSystemBucket, key);
  const Error damaged{ErrorCode::kCorrupt, path + " is encrypted, and damaged"};
  const nlohmann::json header = take_header(bytes);
  const auto wrapped = crypto::from_base64(text_at(header, "kmskey"));
  const auto nonce = crypto::from_base64(text_at(header, "nonce"));
  if (!wrapped || !nonce || nonce->size() != crypto::kStreamNonceBytes) return damaged;
  const auto data_key =
      ring.unwrap(text_at(header, "keyid"), *wrapped, key_context(keys::kSystemBucket, key));
  if (!data_key) {
    return Error(data_key.error().code, "cannot read ", path, ": ", data_key.error().message);
  }
  const bool is_aes = text_at(header, "algorithm") == kAes;
  auto document = crypto::open_fragments(
      *data_key, is_aes ? Cipher::kAesGcm : Cipher::kChaCha20Poly1305, *nonce, bytes);
  if (!document) return damaged;
  return std::move(*document);
}

std::string seal(const KeyRing& ring, std::string_view key, std::string_view document) {
  if (!ring.has_key()) return std::string(document);
  const KeyRing::DataKey data_key = ring.new_data_key(key_context(keys::kSystemBucket, key));
  const std::string nonce = random_bytes(crypto::kStreamNonceBytes);
  const std::string header = nlohmann::json{
      {"keyid", ring.id()},
      {"kmskey", crypto::to_base64(data_key.wrapped)},
      {"algorithm", kAes},
      {"nonce",
       crypto::to_base64(nonce)}}.dump();
  std::string bytes(1, kVersion);
  append_little_endian(bytes, header.size(), kLengthBytes);
  return bytes + header + crypto::seal_fragments(data_key.plain, Cipher::kAesGcm, nonce, document);
}

}  // namespace xlfs::sealed_document
