#pragma once

#include "engine/crypto/key_ring.h"
#include "engine/parts/compressed_part.h"

// Turns the parts of a version as the drives hold them into its plain parts, and back.
namespace xlfs {

// Fails unless this site can give the plain bytes of the entry at BUCKET/KEY. It goes by the entry
// alone, and does no I/O. kUnsupported says that the form is unknown or that a key is missing.
Result<void> check_decodable(const KeyRing& ring, std::string_view bucket, std::string_view key,
                             const StoredVersion& version);

// Fails as check_decodable() does. The cache must outlive the parts.
Result<std::vector<PartPtr>> decode_parts(const KeyRing& ring, DecompressionCache& cache,
                                          std::string_view bucket, std::string_view key,
                                          const StoredVersion& version,
                                          std::vector<PartPtr> stored);

// A version in a form that the mount never makes: compressed by MinIO, or encrypted as SSE-KMS.
// A rename keeps that form, so that it copies nothing and the ETag stays the same.
struct AdoptedForm {
  std::shared_ptr<const StoredVersion> entry;
  // As the drives hold them.
  std::vector<PartPtr> parts;
};
// Empty unless these are all the parts that decode_parts() gave for such a version.
std::optional<AdoptedForm> adopted_form_of(std::span<const PartPtr> plain);

}  // namespace xlfs
