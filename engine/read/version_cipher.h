#pragma once

#include "engine/crypto/key_ring.h"
#include "engine/parts/part_kinds.h"

// Between the plain parts of an encrypted version and those on the drives.
namespace xlfs {

// No two parts of a version have the same key, so holes cannot share their ciphertext. If they come
// to more than this, they are stored as bare zeros, which MinIO cannot read.
constexpr uint64_t kMaxEncryptedHoleBytes = 64 * kMiB;

// Turns `version`, which describes the plain `parts`, into an encrypted one, and those into what is
// to be stored. A part whose ciphertext fits its place is kept. Needs the master key.
void encrypt_version(const KeyRing& ring, std::string_view bucket, std::string_view key,
                     StoredVersion& version, std::vector<PartPtr>& parts);

Result<std::vector<PartPtr>> decrypt_parts(const KeyRing& ring, std::string_view bucket,
                                           std::string_view key, const StoredVersion& version,
                                           const std::vector<PartPtr>& stored);

}  // namespace xlfs
