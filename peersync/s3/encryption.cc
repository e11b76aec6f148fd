#include "peersync/s3/encryption.h"

#include "engine/api/bucket_settings.h"
#include "engine/meta/sealed_version.h"
#include "engine/parts/encrypted_part.h"
#include "engine/read/ciphertext.h"
#include "peersync/protocol/crypto.h"
#include "peersync/s3/request_fields.h"

namespace xlfs::s3 {
namespace {

constexpr size_t kEtagBytes = 16;
constexpr size_t kMaxKmsContextBytes = 8 * kKiB;

bool defaults_to_kms(const BucketInfo& bucket) {
  const auto rules =
      parse_xml(bucket.document(settings::kEncryption), "ServerSideEncryptionConfiguration");
  const XmlElement* const rule = rules ? rules->find("Rule") : nullptr;
  const XmlElement* const method =
      rule != nullptr ? rule->find("ApplyServerSideEncryptionByDefault") : nullptr;
  return method != nullptr && trim(method->text_of("SSEAlgorithm")) == kKmsMethod;
}

Result<std::string> kms_context_in(const Call& call) {
  const std::string_view given = call.header(kKmsContextHeader);
  if (given.empty()) return std::string();
  const auto pairs = given.size() <= kMaxKmsContextBytes
                         ? parse_string_map(from_base64(given).value_or(""))
                         : std::nullopt;
  if (pairs) return pairs->empty() ? "" : to_base64(format_string_map(*pairs));
  return invalid(kKmsContextHeader, " must be a JSON object of strings, in base64, of up to 8 KiB");
}

Result<Encryption> under_master_key(Context& context, const Call& call) {
  const BucketInfo bucket = XLFS_TRY(context.store.bucket(call.bucket));
  const std::string_view method = call.header(kEncryptionHeader);
  if (method == "aws:kms:dsse") return not_implemented("DSSE-KMS; use aws:kms");
  if (!method.empty() && method != kKmsMethod && method != kAesMethod)
    return invalid(kEncryptionHeader, " must be AES256 or aws:kms");
  const http::Headers& headers = call.request.headers;
  if (method != kKmsMethod && (headers.has(kKmsKeyHeader) || headers.has(kKmsContextHeader)))
    return invalid("a KMS key or context needs ", kEncryptionHeader, ": aws:kms");
  if (method.empty() && !bucket.encrypts) return Encryption();
  if (!context.store.can_encrypt()) {
    return Error(ErrorCode::kUnsupported,
                 "this site has no master key to encrypt with; start it with -o kms_key_file=FILE");
  }
  // A replica names its own site's key. Without the header its ETag is an MD5, which SSE-KMS would
  // store in clear.
  const bool is_replica = is_replication(call);
  if (!is_replica)
    XLFS_TRY(check_kms_key(call.header(kKmsKeyHeader), context.store.master_key_names()));
  const bool is_kms =
      method.empty() ? !is_replica && defaults_to_kms(bucket) : method == kKmsMethod;
  Encryption encryption{.uses_master_key = true};
  if (is_kms && !call.key.ends_with('/'))
    set_value(encryption.system, sealed_version::kAsKms, XLFS_TRY(kms_context_in(call)));
  return encryption;
}

Result<std::string> object_key_of(const CustomerSeal& seal, std::string_view customer_key) {
  if (auto object_key = seal.open(customer_key)) return std::move(*object_key);
  return api_error(ApiCode::kAccessDenied, "that is not the key with which it was encrypted");
}

Error needless_customer_key() {
  return api_error(ApiCode::kInvalidRequest,
                   "it is not encrypted with a client's own key (SSE-C); leave the key out");
}

}  // namespace

bool Encryption::is_kms() const {
  return system.contains(sealed_version::kAsKms);
}

std::string Encryption::etag_for(std::string_view md5) const {
  if (!object_key.empty())
    return to_hex(hmac_sha256(object_key, concat("ETag of ", md5)).substr(0, kEtagBytes));
  return to_hex(is_kms() ? random_bytes(kEtagBytes) : std::string(md5));
}

Result<Encryption> wanted_encryption(Context& context, const Call& call, bool is_multipart) {
  const http::Headers& headers = call.request.headers;
  const std::string path = sealing_path(call.bucket, call.key);
  if (const auto seal = XLFS_TRY(replica_seal_in(headers, path)))
    return Encryption{.system = {{std::string(kAsCiphertext), seal->encode()}}};
  const std::string customer_key = XLFS_TRY(customer_key_in(call.request, kCustomerHeaders));
  if (customer_key.empty()) return under_master_key(context, call);
  if (headers.has(kEncryptionHeader) || headers.has(kKmsKeyHeader) ||
      headers.has(kKmsContextHeader))
    return invalid("give either a client's own key or ", kEncryptionHeader, ", not both");
  if (call.key.ends_with('/')) {
    // A directory has nothing to encrypt, and the mount must be able to change it without a key.
    if (!is_multipart && !headers.has(kCopySource) && call.payload.size_bytes() == 0)
      return Encryption();
    return not_implemented("SSE-C for bytes under a key that ends in '/'");
  }
  Encryption encryption{.object_key = random_bytes(crypto::kKeyBytes)};
  set_value(encryption.system, kAsCiphertext,
            CustomerSeal::make(customer_key, encryption.object_key, path, is_multipart).encode());
  return encryption;
}

Result<Encryption> encryption_of_upload(const Call& call, const Upload& upload) {
  Encryption encryption{.uses_master_key = upload.encrypt};
  copy_value(upload.system, encryption.system, kAsCiphertext);
  const std::string customer_key = XLFS_TRY(customer_key_in(call.request, kCustomerHeaders));
  if (customer_key.empty()) return encryption;
  if (!encryption.is_sse_c()) return needless_customer_key();
  const CustomerSeal seal = XLFS_TRY(CustomerSeal::decode(value_of(upload.system, kAsCiphertext)));
  encryption.object_key = XLFS_TRY(object_key_of(seal, customer_key));
  return encryption;
}

Error missing_customer_key() {
  return api_error(ApiCode::kInvalidRequest,
                   "it is encrypted with a client's own key (SSE-C); send that key");
}

std::string seal_checksum(std::string_view object_key, std::string_view checksum) {
  return dare::seal_all(sealed_version::checksum_key(object_key), checksum);
}

std::optional<std::string> open_checksum(std::string_view object_key, std::string_view sealed) {
  if (object_key.empty() || sealed.empty()) return std::nullopt;
  return dare::open_all(sealed_version::checksum_key(object_key), sealed);
}

Result<void> hide_checksum(std::string_view object_key, Metadata& system) {
  if (object_key.empty() || !system.contains(keys::kChecksum)) return {};
  CustomerSeal seal = XLFS_TRY(CustomerSeal::decode(value_of(system, kAsCiphertext)));
  seal.checksum = seal_checksum(object_key, system.extract(std::string(keys::kChecksum)).mapped());
  set_value(system, kAsCiphertext, seal.encode());
  return {};
}

Result<std::shared_ptr<const OpenVersion>> with_customer_key(
    const http::Request& request, std::string_view start, std::shared_ptr<const OpenVersion> open) {
  const std::string customer_key = XLFS_TRY(customer_key_in(request, start));
  if (!is_sse_c(open->version.system)) {
    if (customer_key.empty() || open->key.ends_with('/')) return open;
    return needless_customer_key();
  }
  if (customer_key.empty()) return missing_customer_key();
  const CustomerSeal seal = CustomerSeal::of(open->bucket, open->key, open->version.system);
  const std::string object_key = XLFS_TRY(object_key_of(seal, customer_key));
  auto plain = std::make_shared<OpenVersion>(OpenVersion{open->bucket, open->key, open->version});
  if (const auto checksum = open_checksum(object_key, seal.checksum))
    set_value(plain->version.system, keys::kChecksum, *checksum);
  const auto stored = as_ciphertext(open);
  for (const PartInfo& part : open->version.parts) {
    plain->parts.push_back(std::make_shared<EncryptedPart>(
        stored->parts[plain->parts.size()], part.id,
        EncryptedPart::Keying{object_key, seal.is_multipart ? part.number : 0}));
  }
  return std::shared_ptr<const OpenVersion>(std::move(plain));
}

void describe_encryption(Context& context, const Call& call, bool is_encrypted,
                         const Metadata& system, http::Headers& headers) {
  if (is_sse_c(system) || system.contains(kAsCiphertext)) {
    const std::string key_md5 = concat(kCustomerHeaders, "key-MD5");
    headers.add(concat(kCustomerHeaders, "algorithm"), kAesMethod);
    if (call.request.headers.has(key_md5)) headers.add(key_md5, call.header(key_md5));
  } else if (const auto kms_context = sealed_version::kms_context_of(system)) {
    // Clients take the ETag for an MD5 unless they are told of SSE-KMS.
    headers.add(kEncryptionHeader, kKmsMethod);
    const std::string name = is_sse_kms(system) ? std::string(sealed_version::master_key_id(system))
                             : context.store.can_encrypt()
                                 ? context.store.master_key_names().front()
                                 : "";
    headers.add(kKmsKeyHeader, name.starts_with(kKmsKeyArn) ? name : concat(kKmsKeyArn, name));
    if (!kms_context->empty()) headers.add(kKmsContextHeader, *kms_context);
  } else if (is_encrypted) {
    headers.add(kEncryptionHeader, kAesMethod);
  }
}

}  // namespace xlfs::s3
