#pragma once

#include "peersync/protocol/encryption_headers.h"
#include "peersync/s3/routes.h"

// What S3 requests ask about encryption. The store itself does SSE-S3 and SSE-KMS, with the site's
// master key. SSE-C is done here, so that a client's key lasts only as long as its request.
namespace xlfs::s3 {

// How a new version is to be encrypted.
struct Encryption {
  // As PutVersion::encrypt.
  bool uses_master_key = false;
  // What the version's system metadata needs for SSE-KMS or SSE-C.
  Metadata system;
  // For SSE-C: the key with which the bytes are to be encrypted before they are stored. It is empty
  // for a peer's replica, which comes as ciphertext.
  std::string object_key;

  bool is_kms() const;
  bool is_sse_c() const { return system.contains(kAsCiphertext); }
  // The ETag for bytes with this MD5, which must not reveal them unless the store encrypts it.
  std::string etag_for(std::string_view md5) const;
};

// By the call's wish, or else by the bucket's.
Result<Encryption> wanted_encryption(Context& context, const Call& call, bool is_multipart);
// The encryption that an upload was begun with. Its `object_key` is empty if the call has no key.
Result<Encryption> encryption_of_upload(const Call& call, const Upload& upload);
Error missing_customer_key();

// With SSE-C a checksum is stored encrypted, since it is a digest of the plain bytes.
std::string seal_checksum(std::string_view object_key, std::string_view checksum);
std::optional<std::string> open_checksum(std::string_view object_key, std::string_view sealed);
// Moves the checksum in the metadata of a new SSE-C version into its seal.
Result<void> hide_checksum(std::string_view object_key, Metadata& system);

// Gives an SSE-C version with its plain bytes and checksum, and any other version as it is. The
// call must have the right key in the headers that begin with `start`, or none if none is needed.
// The parts of an SSE-C version must not be given to the store, which would keep their key.
Result<std::shared_ptr<const OpenVersion>> with_customer_key(
    const http::Request& request, std::string_view start, std::shared_ptr<const OpenVersion> open);

// Says in a reply how a version with this metadata, stored or new, is encrypted.
void describe_encryption(Context& context, const Call& call, bool is_encrypted,
                         const Metadata& system, http::Headers& headers);

}  // namespace xlfs::s3
