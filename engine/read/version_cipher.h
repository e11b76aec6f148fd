#pragma once

#include "engine/crypto/key_ring.h"
#include "engine/parts/part_kinds.h"

// Converts between the plain parts of an encrypted version and the parts on the drives.
namespace xlfs {

// No two parts of a version have the same key, so holes cannot share their ciphertext. If the holes
// add up to more than this, they are stored as unencrypted zeros, which MinIO cannot read.
constexpr uint64_t kMaxEncryptedHoleBytes = 64 * kMiB;

// Turns `version`, which describes the plain `parts`, into an encrypted version, and replaces
// `parts` with what is to be stored. Ciphertext that already has the right key and part number is
// reused. Needs the master key.
Result<void> encrypt_version(const KeyRing& ring, std::string_view bucket, std::string_view key,
                             StoredVersion& version, std::vector<PartPtr>& parts);
// Turns `version`, whose parts are SSE-C ciphertext, into a version with that encoded CustomerSeal.
Result<void> describe_ciphertext(std::string_view seal, std::string_view bucket,
                                 std::string_view key, StoredVersion& version);

Result<std::vector<PartPtr>> decrypt_parts(const KeyRing& ring, std::string_view bucket,
                                           std::string_view key, const StoredVersion& version,
                                           const std::vector<PartPtr>& stored);

}  // namespace xlfs
