#include "engine/meta/customer_seal.h"

#include "engine/base/codec.h"
#include "engine/crypto/dare.h"
#include "engine/meta/sealed_version.h"
#include "engine/meta/version_view.h"

namespace xlfs {
namespace {

constexpr uint64_t kCustomerSealFormat = 1;
constexpr std::string_view kCustomerKeyField = "Sealed-Key";
constexpr std::string_view kCustomerMethod = "SSE-C";

}  // namespace

bool is_sse_c(const Metadata& system) {
  using sealed_version::field_of;
  return tells_of_encryption(system) && !field_of(system, kCustomerKeyField).empty() &&
         field_of(system, sealed_version::kAlgorithmField) == sealed_version::kAlgorithm &&
         !system.contains(kCompressionKey);
}

CustomerSeal CustomerSeal::make(std::string_view customer_key, std::string_view object_key,
                                std::string path, bool is_multipart) {
  const std::string iv = random_bytes(crypto::kKeyBytes);
  const std::string sealed = dare::seal_all(
      sealed_version::sealing_key(customer_key, iv, kCustomerMethod, path), object_key);
  return {crypto::to_base64(iv), crypto::to_base64(sealed), std::move(path), is_multipart};
}

CustomerSeal CustomerSeal::of(std::string_view bucket, std::string_view key,
                              const Metadata& system) {
  using sealed_version::field_of;
  const std::string_view moved_from = value_of(system, kSealedForKey);
  return {std::string(field_of(system, sealed_version::kIvField)),
          std::string(field_of(system, kCustomerKeyField)),
          moved_from.empty() ? sealing_path(bucket, key) : std::string(moved_from),
          system.contains(kEncryptedMultipartKey),
          std::string(field_of(system, kSealedChecksumField))};
}

Result<CustomerSeal> CustomerSeal::decode(std::string_view bytes) {
  Decoder in(bytes);
  if (in.number() > kCustomerSealFormat)
    return Error(ErrorCode::kUnsupported, "a newer xlfs sealed its key; upgrade xlfs");
  CustomerSeal seal{in.string(), in.string(), in.string(), in.flag(), in.string()};
  if (in.ok() && in.at_end() && !seal.iv.empty() && !seal.sealed_key.empty() && !seal.path.empty())
    return seal;
  return Error(ErrorCode::kCorrupt, "its sealed key is damaged");
}

std::string CustomerSeal::encode() const {
  Encoder out;
  out.number(kCustomerSealFormat).bytes(iv).bytes(sealed_key).bytes(path);
  return out.flag(is_multipart).bytes(checksum).take();
}

std::optional<std::string> CustomerSeal::open(std::string_view customer_key) const {
  auto object_key =
      dare::open_all(sealed_version::sealing_key(customer_key, crypto::from_base64(iv).value_or(""),
                                                 kCustomerMethod, path),
                     crypto::from_base64(sealed_key).value_or(""));
  return object_key && object_key->size() == crypto::kKeyBytes ? object_key : std::nullopt;
}

std::string CustomerSeal::stream_key(std::string_view object_key, uint32_t part_number) const {
  return sealed_version::stream_key(object_key, is_multipart ? part_number : 0);
}

void CustomerSeal::store(std::string_view bucket, std::string_view key, Metadata& system) const {
  sealed_version::set_field(system, sealed_version::kAlgorithmField, sealed_version::kAlgorithm);
  sealed_version::set_field(system, sealed_version::kIvField, iv);
  sealed_version::set_field(system, kCustomerKeyField, sealed_key);
  if (path != sealing_path(bucket, key)) set_value(system, kSealedForKey, path);
  if (is_multipart) system.emplace(kEncryptedMultipartKey, "");
  system.erase(std::string(keys::kChecksum));
  if (!checksum.empty()) set_value(system, keys::kChecksum, checksum);
}

}  // namespace xlfs
