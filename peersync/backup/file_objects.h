#pragma once

#include "engine/base/digest.h"
#include "peersync/backup/backup_cipher.h"

// The keys and headers of the objects that hold a backup's files.
namespace xlfs::backup {

constexpr std::string_view kContentHeader = "x-amz-meta-xlfs-content";
constexpr std::string_view kDigestHeader = "x-amz-meta-xlfs-sha256";
constexpr std::string_view kSealedDigestHeader = "x-amz-meta-xlfs-sealed-sha256";

// Where a file goes if the destination does not take its own key.
inline std::string stand_in_key(std::string_view key) {
  return concat(kOwnDirectory, "objects/", to_hex(sha256(key)));
}

// What stands for the path "BUCKET/KEY" in an encrypted bucket, and the key of its object.
inline std::string hidden_id(const BackupCipher& cipher, std::string_view path) {
  return concat(path.substr(0, path.find('/')), '/', cipher.hidden_name(path));
}
inline std::string sealed_key(std::string_view id) {
  return concat(kOwnDirectory, "sealed/", id);
}

// The SHA-256 of the file's bytes, or "" if it cannot be read. `cipher` may be null.
inline std::string digest_in(const http::Headers& headers, const BackupCipher* cipher) {
  if (!headers.has(kSealedDigestHeader)) return from_hex(headers.get(kDigestHeader)).value_or("");
  const std::string sealed = from_hex(headers.get(kSealedDigestHeader)).value_or("");
  return cipher != nullptr ? cipher->open(kDigestHeader, sealed).value_or("") : "";
}

}  // namespace xlfs::backup
