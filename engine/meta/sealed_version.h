#pragma once

#include "engine/crypto/key_ring.h"

// SSE-S3 in a version's metadata. A version has one object key, which is sealed for its name. The
// keys of its parts, its ETag and its checksum come of that.
namespace xlfs::sealed_version {

// The key of one part's stream. `number` is as StageOptions::part_number.
std::string stream_key(std::string_view object_key, uint32_t number);
// That number for the part `part_number` of a version with this system metadata.
uint32_t stream_number(const Metadata& system, uint32_t part_number);

// Adds the sealed key to plain metadata, and encrypts the ETag and the checksum. Needs the master
// key.
void seal(const KeyRing& ring, std::string_view bucket, std::string_view key,
          std::string_view object_key, bool is_multipart, Metadata& user, Metadata& system);
Result<std::string> object_key(const KeyRing& ring, std::string_view bucket, std::string_view key,
                               const Metadata& system);

// Gives an encrypted version its plain ETag and checksum. Without its key it gets a stand-in for
// the first, as in MinIO, and loses the second.
void reveal(const KeyRing& ring, std::string_view bucket, std::string_view key,
            ObjectVersion& version);

}  // namespace xlfs::sealed_version
