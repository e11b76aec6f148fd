#include "peersync/protocol/encryption_headers.h"

#include "engine/base/digest.h"
#include "engine/meta/sealed_version.h"
#include "peersync/protocol/api_error.h"
#include "peersync/protocol/crypto.h"

namespace xlfs::s3 {
namespace {

constexpr std::string_view kSealAlgorithm =
    "x-minio-replication-server-side-encryption-seal-algorithm";
constexpr std::string_view kSealIv = "x-minio-replication-server-side-encryption-iv";
constexpr std::string_view kSealKey = "x-minio-replication-server-side-encryption-sealed-key";
constexpr std::string_view kSealIsMultipart = "x-minio-replication-encrypted-multipart";
constexpr std::string_view kSealChecksum = "x-minio-replication-ssec-crc";

constexpr ApiCode kNoSuchKmsKey{"KMS.NotFoundException"};

}  // namespace

bool is_customer_header(std::string_view name, std::string_view start) {
  if (!name.starts_with(start)) return false;
  name.remove_prefix(start.size());
  return name == "algorithm" || name == "key" || name == "key-md5";
}

Result<std::string> customer_key_in(const http::Request& request, std::string_view start) {
  const auto is_given = [start](const http::Headers::Field& field) {
    return is_customer_header(to_lower(field.first), start);
  };
  if (std::none_of(request.headers.begin(), request.headers.end(), is_given)) return std::string();
  if (!request.is_secure) {
    return api_error(ApiCode::kInvalidRequest,
                     "a client's own key (SSE-C) is taken only over https; start the site with "
                     "certs_dir=, and do not use again a key that has travelled in clear");
  }
  const auto header = [&](std::string_view end) { return request.headers.get(concat(start, end)); };
  if (header("algorithm") != kAesMethod) return invalid(start, "algorithm must be AES256");
  std::string key = from_base64(header("key")).value_or("");
  if (key.size() != crypto::kKeyBytes) return invalid(start, "key must be 32 bytes in base64");
  if (header("key-md5") != to_base64(md5(key)))
    return invalid(start, "key-MD5 must be the MD5 of the key, in base64");
  return key;
}

Result<void> check_kms_key(std::string_view id, std::span<const std::string> master_key_names) {
  if (id.starts_with(kKmsKeyArn)) id.remove_prefix(kKmsKeyArn.size());
  if (id.empty() || contains(master_key_names, id)) return {};
  return api_error(kNoSuchKmsKey, "this site has no master key named '", printable(id),
                   "'; give the name of its own key, or none");
}

bool is_replica_seal_header(std::string_view name) {
  return name == kSealAlgorithm || name == kSealIv || name == kSealKey ||
         name == kSealIsMultipart || name == kSealChecksum;
}

void add_replica_seal(const CustomerSeal& seal, http::Headers& headers) {
  headers.add(kSealAlgorithm, sealed_version::kAlgorithm);
  headers.add(kSealIv, seal.iv);
  headers.add(kSealKey, seal.sealed_key);
  // Only its presence counts, and an empty header would not be sent.
  if (seal.is_multipart) headers.add(kSealIsMultipart, "true");
  add_replica_checksum(seal, headers);
}

void add_replica_checksum(const CustomerSeal& seal, http::Headers& headers) {
  if (!seal.checksum.empty()) headers.add(kSealChecksum, to_base64(seal.checksum));
}

Result<std::optional<CustomerSeal>> replica_seal_in(const http::Headers& headers,
                                                    std::string path) {
  if (!headers.has(kSealKey)) return std::optional<CustomerSeal>();
  if (headers.get(kSealAlgorithm) != sealed_version::kAlgorithm)
    return not_implemented("SSE-C with the seal ", headers.get(kSealAlgorithm));
  return std::optional(CustomerSeal{
      std::string(headers.get(kSealIv)), std::string(headers.get(kSealKey)), std::move(path),
      headers.has(kSealIsMultipart), from_base64(headers.get(kSealChecksum)).value_or("")});
}

}  // namespace xlfs::s3
