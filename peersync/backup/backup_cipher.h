#pragma once

#include "engine/api/store_options.h"
#include "engine/crypto/primitives.h"
#include "peersync/backup/manifest.h"

namespace xlfs::backup {

// A file is sent in blocks of this size. Each encrypted block is kSealingBytes longer.
constexpr uint64_t kFileBlockBytes = kMiB;
constexpr uint64_t kSealingBytes = crypto::kNonceBytes + crypto::kTagBytes;

// What a backup goes on needing of the master keys that it has used before the present one.
struct EarlierKeys {
  // That of the first master key, since a file must keep its hidden name. Empty for the present's.
  std::string name_key;
  std::vector<std::string> data_keys;
};

// Encrypts what a backup has of encrypted files, with keys that are derived from the site's master
// key. Thread-safe.
//
// A nonce is a keyed digest of what is sealed, so sealing the same thing twice gives the same
// bytes. An upload can thus be checksummed before it is sent, and resumed.
class BackupCipher {
 public:
  // It also opens what the retired keys have sealed.
  explicit BackupCipher(const MasterKey& master);

  // A cipher that seals as this one does, for a backup that has used those keys before.
  BackupCipher with(const EarlierKeys& earlier) const;
  const std::string& name_key() const { return name_key_; }
  // The key with which it seals.
  const std::string& data_key() const { return data_keys_.front(); }
  // Stands for the master key, and says nothing of it.
  const std::string& fingerprint() const { return fingerprint_; }

  // Stands for a path, and says nothing of it.
  std::string hidden_name(std::string_view path) const;
  // What is sealed for one `place` does not open at another.
  std::string seal(std::string_view place, std::string_view plain) const;
  std::optional<std::string> open(std::string_view place, std::string_view sealed) const;

 private:
  std::string name_key_;
  std::string nonce_key_;
  std::string fingerprint_;
  // The first seals, and all open.
  std::vector<std::string> data_keys_;
};

// The place of a file's block, which counts from 0.
std::string place_of_block(uint64_t index);
// Fails with kUnsupported if the record is sealed, and the cipher is null or has another key.
Result<Details> details_of(const Record& record, const BackupCipher* cipher);

}  // namespace xlfs::backup
