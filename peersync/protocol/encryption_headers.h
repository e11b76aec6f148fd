#pragma once

#include "engine/meta/customer_seal.h"
#include "peersync/http/message.h"

// The headers of SSE-KMS and SSE-C, for the server and for calls to MinIO.
namespace xlfs::s3 {

// Values of kEncryptionHeader.
constexpr std::string_view kAesMethod = "AES256";
constexpr std::string_view kKmsMethod = "aws:kms";

constexpr std::string_view kKmsKeyHeader = "x-amz-server-side-encryption-aws-kms-key-id";
constexpr std::string_view kKmsContextHeader = "x-amz-server-side-encryption-context";
// What MinIO puts before the name of a key.
constexpr std::string_view kKmsKeyArn = "arn:aws:kms:";

// Each starts the names of three headers, which end in "algorithm", "key" and "key-md5".
constexpr std::string_view kCustomerHeaders = "x-amz-server-side-encryption-customer-";
constexpr std::string_view kSourceCustomerHeaders =
    "x-amz-copy-source-server-side-encryption-customer-";

// Whether a header, named in lower case, is one of those three.
bool is_customer_header(std::string_view name, std::string_view start);
// The key that those three give, or "" if they are all absent. No error quotes it.
Result<std::string> customer_key_in(const http::Request& request, std::string_view start);
// Refuses the id of a KMS key unless it is empty or is one of the site's master keys.
Result<void> check_kms_key(std::string_view id, std::span<const std::string> master_key_names);

// MinIO replicates an SSE-C version as its ciphertext, with the seal in these headers.
bool is_replica_seal_header(std::string_view name);
void add_replica_seal(const CustomerSeal& seal, http::Headers& headers);
void add_replica_checksum(const CustomerSeal& seal, http::Headers& headers);
// Gives nothing if there are none. `path` is as CustomerSeal::path.
Result<std::optional<CustomerSeal>> replica_seal_in(const http::Headers& headers, std::string path);

}  // namespace xlfs::s3
