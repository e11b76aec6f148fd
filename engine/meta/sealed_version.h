#pragma once

#include "engine/crypto/key_ring.h"

// SSE-S3 in a version's metadata. A version has one object key, which is sealed for the object's
// name. The keys that encrypt its parts, its ETag and its checksum are derived from the object key.
// SSE-KMS differs in how the object key is sealed, and in that the ETag is no digest of the bytes.
// For SSE-C see customer_seal.h.
namespace xlfs::sealed_version {

// In the system metadata of a PutVersion that is to be encrypted: makes it SSE-KMS. The value is
// the client's encryption context, as JSON in base64, or "". The ETag is then stored in clear, so
// it must not be a digest of the bytes. The key itself is never stored.
constexpr std::string_view kAsKms = "x-minio-internal-xlfs-as-kms";
// The value for kAsKms with which a stored version, or a PutVersion, is or will be encrypted.
std::optional<std::string_view> kms_context_of(const Metadata& system);
// If the version with the metadata `from` is SSE-KMS, has the new version `to` be so too.
void keep_kms(const Metadata& from, Metadata& to);

// The name of a field of the metadata, such as kIvField, follows keys::kEncryptionPrefix.
constexpr std::string_view kAlgorithmField = "Seal-Algorithm";
constexpr std::string_view kIvField = "Iv";
constexpr std::string_view kAlgorithm = "DAREv2-HMAC-SHA256";
std::string_view field_of(const Metadata& system, std::string_view name);
void set_field(Metadata& system, std::string_view name, std::string_view value);

// The key that seals an object key for `path`. `method` is "SSE-S3", "SSE-KMS" or "SSE-C".
std::string sealing_key(std::string_view data_key, std::string_view iv, std::string_view method,
                        std::string_view path);
std::string checksum_key(std::string_view object_key);

// The key of one part's stream. `number` is as StageOptions::part_number.
std::string stream_key(std::string_view object_key, uint32_t number);
// The `number` for stream_key() of the part `part_number` of a version with this system metadata.
uint32_t stream_number(const Metadata& system, uint32_t part_number);

// Adds the sealed key to plain metadata, and encrypts the ETag and the checksum. Needs the master
// key.
Result<void> seal(const KeyRing& ring, std::string_view bucket, std::string_view key,
                  std::string_view object_key, bool is_multipart, Metadata& user, Metadata& system);
Result<std::string> object_key(const KeyRing& ring, std::string_view bucket, std::string_view key,
                               const Metadata& system);

// Decrypts the index of a part that is compressed too.
std::optional<std::string> open_index(std::string_view object_key, std::string_view sealed);

// What an object key is sealed for.
struct Name {
  std::string_view bucket;
  std::string_view key;
  // More pairs that its data key is bound to, besides those that the metadata has. Usually empty.
  Metadata context;
};
// The name of the master key that the metadata says it is sealed with.
std::string_view master_key_id(const Metadata& system);
// Whether the ring opens the object key under that very name, as MinIO would have to.
bool is_sealed_for(const KeyRing& ring, const Name& name, const Metadata& system);
// Seals the same object key for the name `to`, under the ring's master key. `from` is the name that
// the version has had. After a failure `system` is unchanged.
Result<void> reseal(const KeyRing& ring, const Name& from, const Name& to, Metadata& system);

// Decrypts the ETag and checksum of an encrypted version. If its key cannot be unsealed, the
// version gets a stand-in ETag, as in MinIO, and no checksum. With SSE-KMS and SSE-C a sealed ETag
// always gives the stand-in.
void reveal(const KeyRing& ring, std::string_view bucket, std::string_view key,
            ObjectVersion& version);

}  // namespace xlfs::sealed_version
