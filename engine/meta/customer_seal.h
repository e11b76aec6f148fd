#pragma once

#include "engine/api/object.h"

// SSE-C: a version whose object key is sealed with a key that only a client has. The store never
// sees either key. It is given the ciphertext, and hands the ciphertext out for peers, backups and
// the S3 API; see read/ciphertext.h.
namespace xlfs {

// In the system metadata of a PutVersion: its parts are ciphertext, and this is their CustomerSeal,
// encoded. The version's ETag must not be a digest of the plain bytes. The key itself is never
// stored. It lacks keys::kOwnPrefix, so that a peer which does not know it refuses the version.
constexpr std::string_view kAsCiphertext = "xlfs-as-ciphertext";
// The field of an ObjectVersion's metadata that shows the checksum, which stays encrypted.
constexpr std::string_view kSealedChecksumField = "Sealed-Checksum";

// Whether a stored version is SSE-C, in a form that xlfs can serve.
bool is_sse_c(const Metadata& system);

// All that it takes, besides the client's key, to decrypt a version.
struct CustomerSeal {
  // Both in base64.
  std::string iv;
  std::string sealed_key;
  // The "BUCKET/KEY" that the seal is bound to. A rename cannot change it.
  std::string path;
  // Whether each part has a key of its own.
  bool is_multipart = false;
  // The version's checksum, encrypted, or "".
  std::string checksum;

  static CustomerSeal make(std::string_view customer_key, std::string_view object_key,
                           std::string path, bool is_multipart);
  // For a version at that bucket and key, which is_sse_c().
  static CustomerSeal of(std::string_view bucket, std::string_view key, const Metadata& system);
  // Fails with kCorrupt, or with kUnsupported for a later format.
  static Result<CustomerSeal> decode(std::string_view bytes);
  std::string encode() const;

  // Gives the object key, or nothing if that is not the client's key.
  std::optional<std::string> open(std::string_view customer_key) const;
  // The key of the stream of the part with this number.
  std::string stream_key(std::string_view object_key, uint32_t part_number) const;
  // Writes the seal, as MinIO does, into the metadata of a version at that bucket and key.
  void store(std::string_view bucket, std::string_view key, Metadata& system) const;
};

}  // namespace xlfs
