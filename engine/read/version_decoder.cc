#include "engine/read/version_decoder.h"

#include "engine/meta/sealed_version.h"
#include "engine/meta/version_view.h"
#include "engine/parts/encrypted_part.h"
#include "engine/read/version_cipher.h"

namespace xlfs {
namespace {

Result<void> check_known_form(const StoredVersion& version) {
  const std::string_view obstacle = why_undecodable(version);
  if (obstacle.empty()) return {};
  return Error(ErrorCode::kUnsupported, obstacle, "; read it with MinIO");
}

// An index only saves time, so one that cannot be read is as good as none.
std::string index_of_part(const StoredVersion& entry, size_t part, const Part& compressed) {
  if (entry.part_indexes.size() != entry.parts.size()) return {};
  const auto* const encrypted = dynamic_cast<const EncryptedPart*>(&compressed);
  if (encrypted == nullptr) return entry.part_indexes[part];
  return sealed_version::open_index(encrypted->keying().object_key, entry.part_indexes[part])
      .value_or("");
}

}  // namespace

Result<void> check_decodable(const KeyRing& ring, std::string_view bucket, std::string_view key,
                             const StoredVersion& version) {
  XLFS_TRY(check_known_form(version));
  if (is_encrypted(version))
    XLFS_TRY(sealed_version::object_key(ring, bucket, key, version.system));
  return {};
}

Result<std::vector<PartPtr>> decode_parts(const KeyRing& ring, DecompressionCache& cache,
                                          std::string_view bucket, std::string_view key,
                                          const StoredVersion& version,
                                          std::vector<PartPtr> stored) {
  XLFS_TRY(check_known_form(version));
  if (is_encrypted(version)) stored = XLFS_TRY(decrypt_parts(ring, bucket, key, version, stored));
  if (!is_compressed(version)) return stored;

  const auto entry = std::make_shared<const StoredVersion>(version);
  const std::vector<PartInfo> plain = own_parts_of(version);
  const std::string place =
      concat(bucket, '/', key, ' ', version.data_directory.str(), ' ', unix_ns(version.stamp));
  for (size_t i = 0; i < stored.size(); ++i) {
    CompressedPart::Stream stream{
        stored[i], concat(place, ' ', i, ' ', stored[i]->size_bytes(), ' ', plain[i].size_bytes),
        [entry, i, bytes = stored[i]] { return index_of_part(*entry, i, *bytes); }};
    stored[i] = std::make_shared<CompressedPart>(plain[i], std::move(stream), cache, entry);
  }
  return stored;
}

std::optional<AdoptedForm> adopted_form_of(std::span<const PartPtr> plain) {
  AdoptedForm form;
  for (PartPtr part : plain) {
    std::shared_ptr<const StoredVersion> entry;
    if (const auto* const compressed = dynamic_cast<const CompressedPart*>(part.get())) {
      entry = compressed->entry();
      part = PartPtr(compressed->compressed());
    }
    if (const auto* const encrypted = dynamic_cast<const EncryptedPart*>(part.get())) {
      if (!entry) entry = encrypted->keying().kms_entry;
      part = PartPtr(encrypted->stored());
    }
    if (!entry || (form.entry && form.entry != entry)) return std::nullopt;
    form.entry = std::move(entry);
    form.parts.push_back(std::move(part));
  }
  if (!form.entry || !std::ranges::equal(part_ids_of(*form.entry), plain, {}, {}, &Part::id))
    return std::nullopt;
  return form;
}

}  // namespace xlfs
