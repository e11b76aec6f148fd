#pragma once

#include "engine/crypto/key_ring.h"

// SSE-S3 in a version's metadata. A version has one object key, which is sealed for the object's
// name. The keys that encrypt its parts, its ETag and its checksum are derived from the object key.
namespace xlfs::sealed_version {

// The key of one part's stream. `number` is as StageOptions::part_number.
std::string stream_key(std::string_view object_key, uint32_t number);
// The `number` for stream_key() of the part `part_number` of a version with this system metadata.
uint32_t stream_number(const Metadata& system, uint32_t part_number);

// Adds the sealed key to plain metadata, and encrypts the ETag and the checksum. Needs the master
// key.
void seal(const KeyRing& ring, std::string_view bucket, std::string_view key,
          std::string_view object_key, bool is_multipart, Metadata& user, Metadata& system);
Result<std::string> object_key(const KeyRing& ring, std::string_view bucket, std::string_view key,
                               const Metadata& system);

// Decrypts the ETag and checksum of an encrypted version. If its key cannot be unsealed, the
// version gets a stand-in ETag, as in MinIO, and no checksum.
void reveal(const KeyRing& ring, std::string_view bucket, std::string_view key,
            ObjectVersion& version);

}  // namespace xlfs::sealed_version
