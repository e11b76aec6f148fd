#include "peersync/backup/backup_cipher.h"

#include "engine/base/digest.h"
#include "engine/crypto/key_ring.h"

namespace xlfs::backup {

BackupCipher::BackupCipher(const MasterKey& master) {
  const KeyRing ring(master);
  name_key_ = ring.derive("backup", "names");
  nonce_key_ = ring.derive("backup", "nonces");
  fingerprint_ = to_hex(ring.derive("backup", "fingerprint"));
  data_keys_ = {ring.derive("backup", "data")};
  for (const MasterKey& retired : master.retired)
    data_keys_.push_back(KeyRing(retired).derive("backup", "data"));
}

BackupCipher BackupCipher::with(const EarlierKeys& earlier) const {
  BackupCipher cipher = *this;
  if (!earlier.name_key.empty()) cipher.name_key_ = earlier.name_key;
  for (const std::string& key : earlier.data_keys) {
    if (!contains(cipher.data_keys_, key)) cipher.data_keys_.push_back(key);
  }
  return cipher;
}

std::string BackupCipher::hidden_name(std::string_view path) const {
  return to_hex(crypto::hmac_sha256(name_key_, path));
}

std::string BackupCipher::seal(std::string_view place, std::string_view plain) const {
  const std::string nonce =
      crypto::hmac_sha256(nonce_key_, concat(sha256(plain), place)).substr(0, crypto::kNonceBytes);
  std::string sealed = nonce;
  crypto::Aead(data_key()).seal(nonce, place, plain, sealed);
  return sealed;
}

std::optional<std::string> BackupCipher::open(std::string_view place,
                                              std::string_view sealed) const {
  if (sealed.size() < kSealingBytes) return std::nullopt;
  for (const std::string& key : data_keys_) {
    std::string plain;
    if (crypto::Aead(key).open(sealed.substr(0, crypto::kNonceBytes), place,
                               sealed.substr(crypto::kNonceBytes), plain))
      return plain;
  }
  return std::nullopt;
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
