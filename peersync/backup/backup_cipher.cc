#include "peersync/backup/backup_cipher.h"

#include "engine/base/digest.h"
#include "engine/crypto/key_ring.h"

namespace xlfs::backup {

BackupCipher::BackupCipher(const MasterKey& master) {
  const KeyRing ring(master);
  name_key_ = ring.derive("backup", "names");
  nonce_key_ = ring.derive("backup", "nonces");
  data_key_ = ring.derive("backup", "data");
}

std::string BackupCipher::hidden_name(std::string_view path) const {
  return to_hex(crypto::hmac_sha256(name_key_, path));
}

std::string BackupCipher::seal(std::string_view place, std::string_view plain) const {
  const std::string nonce =
      crypto::hmac_sha256(nonce_key_, concat(sha256(plain), place)).substr(0, crypto::kNonceBytes);
  std::string sealed = nonce;
  crypto::Aead(data_key_).seal(nonce, place, plain, sealed);
  return sealed;
}

std::optional<std::string> BackupCipher::open(std::string_view place,
                                              std::string_view sealed) const {
  std::string plain;
  if (sealed.size() < kSealingBytes ||
      !crypto::Aead(data_key_).open(sealed.substr(0, crypto::kNonceBytes), place,
                                    sealed.substr(crypto::kNonceBytes), plain))
    return std::nullopt;
  return plain;
}

std::string place_of_block(uint64_t index) {
  return concat("block ", index);
}

Result<Details> details_of(const Record& record, const BackupCipher* cipher) {
  if (!record.is_sealed) return decode_details(record.details);
  if (cipher == nullptr)
    return Error(ErrorCode::kUnsupported,
                 "it is encrypted; give the site's master key with --kms-key-file");
  if (const auto plain = cipher->open(record.id, record.details)) return decode_details(*plain);
  return Error(ErrorCode::kUnsupported,
               "it is encrypted with another master key; give that one with --kms-key-file");
}

}  // namespace xlfs::backup
