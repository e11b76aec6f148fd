#include "engine/meta/sealed_version.h"

#include "engine/api/metadata_keys.h"
#include "engine/base/little_endian.h"
#include "engine/crypto/dare.h"
#include "engine/meta/customer_seal.h"
#include "engine/meta/version_view.h"

namespace xlfs::sealed_version {
namespace {

using crypto::hmac_sha256;

constexpr size_t kMd5Digits = 32;

constexpr std::string_view kIdField = "S3-Kms-Key-Id";
constexpr std::string_view kContextField = "Context";
constexpr std::string_view kDataKeyField = "S3-Kms-Sealed-Key";

std::string object_key_field(const Metadata& system) {
  return is_sse_kms(system) ? std::string(keys::kKmsObjectKey)
                            : concat(keys::kEncryptionPrefix, "S3-Sealed-Key");
}

std::string sealing_key_for(std::string_view data_key, std::string_view iv, const Name& name,
                            const Metadata& system) {
  return sealing_key(data_key, iv, is_sse_kms(system) ? "SSE-KMS" : "SSE-S3",
                     sealing_path(name.bucket, name.key));
}

Error damaged_key() {
  return Error(ErrorCode::kCorrupt, "its sealed key is damaged");
}

// With SSE-KMS, a client may have given an encryption context.
Result<Metadata> context_for(const Name& name, const Metadata& system) {
  const std::string_view stored = field_of(system, kContextField);
  if (stored.empty() || !is_sse_kms(system))
    return key_context(name.bucket, name.key, name.context);
  std::optional<Metadata> given = parse_string_map(crypto::from_base64(stored).value_or(""));
  if (!given) return damaged_key();
  return key_context(name.bucket, name.key, std::move(*given));
}

std::string etag_key(std::string_view object_key) {
  return hmac_sha256(object_key, "SSE-etag");
}

Result<std::string> unseal_for(const KeyRing& ring, const Name& name, const Metadata& system) {
  const std::string_view stored = value_of(system, object_key_field(system));
  if (stored.empty()) {
    return Error(ErrorCode::kUnsupported,
                 "it is encrypted with a client's own key (SSE-C); read it ",
                 is_sse_c(system) ? "over S3, with that key" : "with MinIO");
  }
  const auto iv = crypto::from_base64(field_of(system, kIvField));
  const auto sealed = crypto::from_base64(stored);
  const auto wrapped = crypto::from_base64(field_of(system, kDataKeyField));
  if (!iv || !sealed || !wrapped) return damaged_key();
  const Metadata context = XLFS_TRY(context_for(name, system));
  const std::string data_key = XLFS_TRY(ring.unwrap(master_key_id(system), *wrapped, context));
  auto opened = dare::open_all(sealing_key_for(data_key, *iv, name, system), *sealed);
  if (!opened || opened->size() != crypto::kKeyBytes) return damaged_key();
  return std::move(*opened);
}

// As unseal_for(), for a version that may have moved while its key could not be unsealed.
Result<std::string> unseal(const KeyRing& ring, const Name& name, const Metadata& system) {
  const std::string_view moved_from = value_of(system, kSealedForKey);
  if (const size_t slash = moved_from.find('/'); slash != moved_from.npos) {
    auto found =
        unseal_for(ring, {moved_from.substr(0, slash), moved_from.substr(slash + 1)}, system);
    if (found) return found;
  }
  return unseal_for(ring, name, system);
}

void set_sealed_key(const KeyRing& ring, const Name& name, const Metadata& context,
                    std::string_view object_key, Metadata& system) {
  const KeyRing::DataKey data_key = ring.new_data_key(context);
  const std::string iv = random_bytes(crypto::kKeyBytes);
  const std::string sealed =
      dare::seal_all(sealing_key_for(data_key.plain, iv, name, system), object_key);
  set_field(system, kAlgorithmField, kAlgorithm);
  set_field(system, kIdField, ring.id());
  set_field(system, kIvField, crypto::to_base64(iv));
  set_field(system, kDataKeyField, crypto::to_base64(data_key.wrapped));
  set_value(system, object_key_field(system), crypto::to_base64(sealed));
}

}  // namespace

std::optional<std::string_view> kms_context_of(const Metadata& system) {
  if (system.contains(kAsKms)) return value_of(system, kAsKms);
  return is_sse_kms(system) ? std::optional(field_of(system, kContextField)) : std::nullopt;
}

void keep_kms(const Metadata& from, Metadata& to) {
  if (const auto context = kms_context_of(from)) set_value(to, kAsKms, *context);
}

std::string_view field_of(const Metadata& system, std::string_view name) {
  return value_of(system, concat(keys::kEncryptionPrefix, name));
}

void set_field(Metadata& system, std::string_view name, std::string_view value) {
  set_value(system, concat(keys::kEncryptionPrefix, name), value);
}

std::string sealing_key(std::string_view data_key, std::string_view iv, std::string_view method,
                        std::string_view path) {
  return hmac_sha256(data_key, concat(iv, method, kAlgorithm, path));
}

std::string checksum_key(std::string_view object_key) {
  return hmac_sha256(object_key, "object-checksum");
}

std::string stream_key(std::string_view object_key, uint32_t number) {
  if (number == 0) return std::string(object_key);
  std::string message;
  append_little_endian(message, number, sizeof number);
  return hmac_sha256(object_key, message);
}

uint32_t stream_number(const Metadata& system, uint32_t part_number) {
  return system.contains(kEncryptedMultipartKey) ? part_number : 0;
}

Result<void> seal(const KeyRing& ring, std::string_view bucket, std::string_view key,
                  std::string_view object_key, bool is_multipart, Metadata& user,
                  Metadata& system) {
  if (const auto kms = system.extract(std::string(kAsKms))) {
    system.emplace(keys::kKmsObjectKey, "");
    if (!kms.mapped().empty()) set_field(system, kContextField, kms.mapped());
  }
  const Name name{bucket, key};
  set_sealed_key(ring, name, XLFS_TRY(context_for(name, system)), object_key, system);
  if (is_multipart) system.emplace(kEncryptedMultipartKey, "");

  std::string& etag = user[std::string(keys::kEtag)];
  if (const auto digest = from_hex(etag);
      digest && etag.size() == kMd5Digits && !is_sse_kms(system)) {
    etag = to_hex(dare::seal_all(etag_key(object_key), *digest));
  }
  if (const auto checksum = system.find(keys::kChecksum); checksum != system.end()) {
    checksum->second = dare::seal_all(checksum_key(object_key), checksum->second);
  }
  return {};
}

Result<std::string> object_key(const KeyRing& ring, std::string_view bucket, std::string_view key,
                               const Metadata& system) {
  return unseal(ring, {bucket, key}, system);
}

std::optional<std::string> open_index(std::string_view object_key, std::string_view sealed) {
  return dare::open_all(hmac_sha256(object_key, "compression-index"), sealed);
}

std::string_view master_key_id(const Metadata& system) {
  return field_of(system, kIdField);
}

bool is_sealed_for(const KeyRing& ring, const Name& name, const Metadata& system) {
  return unseal_for(ring, name, system).ok();
}

Result<void> reseal(const KeyRing& ring, const Name& from, const Name& to, Metadata& system) {
  const std::string own = XLFS_TRY(unseal(ring, from, system));
  const Metadata context = XLFS_TRY(context_for(to, system));
  set_sealed_key(ring, to, context, own, system);
  system.erase(std::string(kSealedForKey));
  return {};
}

void reveal(const KeyRing& ring, std::string_view bucket, std::string_view key,
            ObjectVersion& version) {
  if (!is_encrypted(version)) return;
  const std::string_view etag = value_of(version.user, keys::kEtag);
  const auto sealed_etag = etag.size() > kMd5Digits ? from_hex(etag) : std::nullopt;
  const auto checksum = version.system.find(keys::kChecksum);
  if (!sealed_etag && checksum == version.system.end()) return;

  const Result<std::string> own = object_key(ring, bucket, key, version.system);
  if (sealed_etag) {
    // For SSE-KMS, MinIO seals random bytes unless the client has sent a digest.
    const auto digest = own && !is_sse_kms(version.system)
                            ? dare::open_all(etag_key(*own), *sealed_etag)
                            : std::nullopt;
    const std::string_view stand_in = etag.substr(etag.size() - kMd5Digits);
    set_value(version.user, keys::kEtag, digest ? to_hex(*digest) : std::string(stand_in));
  }
  if (checksum == version.system.end()) return;
  if (auto plain = own ? dare::open_all(checksum_key(*own), checksum->second) : std::nullopt) {
    checksum->second = std::move(*plain);
  } else {
    if (is_sse_c(version.system)) set_field(version.system, kSealedChecksumField, checksum->second);
    version.system.erase(checksum);
  }
}

}  // namespace xlfs::sealed_version
