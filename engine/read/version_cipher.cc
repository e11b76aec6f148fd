#include "engine/read/version_cipher.h"

#include "engine/api/metadata_keys.h"
#include "engine/meta/customer_seal.h"
#include "engine/meta/sealed_version.h"
#include "engine/meta/version_view.h"
#include "engine/parts/encrypted_part.h"

namespace xlfs {
namespace {

// Null unless the part is a whole stream with this number.
const EncryptedPart* as_stream(const PartPtr& part, uint32_t number) {
  const auto* encrypted = dynamic_cast<const EncryptedPart*>(part.get());
  if (encrypted == nullptr) return nullptr;
  return encrypted->keying().is_whole && encrypted->keying().number == number ? encrypted : nullptr;
}

// MinIO tells single-part from multipart encryption by the ETag. An upload's part waits in the
// system bucket in the form that it will have in its object.
bool is_multipart(std::string_view bucket, const StoredVersion& version,
                  const std::vector<PartPtr>& parts) {
  return parts.size() > 1 || version.parts[0].number != 1 ||
         value_of(version.user, keys::kEtag).find('-') != std::string_view::npos ||
         (bucket == keys::kSystemBucket && as_stream(parts[0], 1) != nullptr);
}

}  // namespace

Result<void> encrypt_version(const KeyRing& ring, std::string_view bucket, std::string_view key,
                             StoredVersion& version, std::vector<PartPtr>& parts) {
  const bool multipart = is_multipart(bucket, version, parts);
  const auto number_of = [&](size_t i) { return multipart ? version.parts[i].number : 0; };
  std::string object_key = random_bytes(crypto::kKeyBytes);
  std::map<std::string, uint64_t> bytes_by_key;
  uint64_t hole_bytes = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i]->id().is_nil()) hole_bytes += parts[i]->size_bytes();
    const EncryptedPart* const stream = as_stream(parts[i], number_of(i));
    if (stream == nullptr) continue;
    const std::string& own = stream->keying().object_key;
    if ((bytes_by_key[own] += stream->size_bytes()) > bytes_by_key[object_key]) object_key = own;
  }
  const bool has_bare_holes = hole_bytes > kMaxEncryptedHoleBytes;
  if (has_bare_holes) version.system.emplace(kBareHolesKey, "1");

  version.size_bytes = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    PartPtr& part = parts[i];
    const EncryptedPart* const stream = as_stream(part, number_of(i));
    if (has_bare_holes && part->id().is_nil()) {
      part = std::make_shared<ZeroPart>(dare::stored_size(part->size_bytes()));
    } else if (stream != nullptr && stream->keying().object_key == object_key) {
      part = PartPtr(stream->stored());
    } else {
      part = std::make_shared<EncryptingPart>(part,
                                              sealed_version::stream_key(object_key, number_of(i)));
    }
    version.size_bytes += version.parts[i].size_bytes = part->size_bytes();
  }
  return sealed_version::seal(ring, bucket, key, object_key, multipart, version.user,
                              version.system);
}

Result<void> describe_ciphertext(std::string_view seal, std::string_view bucket,
                                 std::string_view key, StoredVersion& version) {
  XLFS_TRY(CustomerSeal::decode(seal)).store(bucket, key, version.system);
  for (StoredVersion::Part& part : version.parts) {
    const std::optional<uint64_t> size = dare::plain_size(part.size_bytes);
    if (!size) return invalid("a part has a size that no encrypted part has");
    part.plain_bytes = static_cast<int64_t>(*size);
  }
  set_value(version.system, kActualSizeKey, concat(plain_size_of(version)));
  return {};
}

Result<std::vector<PartPtr>> decrypt_parts(const KeyRing& ring, std::string_view bucket,
                                           std::string_view key, const StoredVersion& version,
                                           const std::vector<PartPtr>& stored) {
  const std::string object_key =
      XLFS_TRY(sealed_version::object_key(ring, bucket, key, version.system));
  const std::vector<PartId> ids = part_ids_of(version);
  const auto kms_entry =
      is_sse_kms(version.system) ? std::make_shared<const StoredVersion>(version) : nullptr;
  std::vector<PartPtr> parts;
  for (size_t i = 0; i < stored.size(); ++i) {
    const std::optional<uint64_t> size = dare::plain_size(stored[i]->size_bytes());
    if (!size) return Error(ErrorCode::kCorrupt, "a part has a size that no encrypted part has");
    if (stored[i]->id().is_nil()) {
      parts.push_back(std::make_shared<ZeroPart>(*size));
      continue;
    }
    const uint32_t number = sealed_version::stream_number(version.system, version.parts[i].number);
    parts.push_back(std::make_shared<EncryptedPart>(
        stored[i], ids[i], EncryptedPart::Keying{object_key, number, true, kms_entry}));
  }
  return parts;
}

}  // namespace xlfs
