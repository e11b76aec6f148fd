#include "engine/meta/version_view.h"

#include <xxhash.h>

#include "engine/api/metadata_keys.h"
#include "engine/base/codec.h"
#include "engine/base/little_endian.h"
#include "engine/crypto/dare.h"
#include "engine/meta/posix_metadata.h"
#include "engine/meta/replication_marks.h"

namespace xlfs {
namespace {

using keys::kEncryptionPrefix;

constexpr char kPartIdsVersion = 1;
constexpr size_t kIdBytes = 16;
constexpr std::string_view kPatchKey = "x-minio-internal-xlfs-patch";
constexpr std::string_view kPatchScheme = "xlfs/patch";
constexpr uint64_t kPatchEntryFormat = 1;

// The schemes that an S2 decoder reads. The last is that of a support whose parts are compressed.
constexpr std::string_view kS2Scheme = "klauspost/compress/s2";
constexpr std::string_view kSnappyScheme = "golang/snappy/LZ77";
constexpr std::string_view kS2SupportScheme = "xlfs/patch+s2";

bool has_s2_parts(const StoredVersion& version) {
  const std::string_view scheme = value_of(version.system, kCompressionKey);
  return scheme == kS2Scheme || scheme == kSnappyScheme || scheme == kS2SupportScheme;
}

// Ties stored ids to these very bytes, since MinIO copies unknown keys to objects that it rewrites.
std::string part_ids_prefix(const StoredVersion& version) {
  std::string identity(version.data_directory.bytes());
  for (const auto& part : version.parts) {
    append_little_endian(identity, part.number, 4);
    append_little_endian(identity, part.size_bytes, 8);
  }
  std::string prefix(1, kPartIdsVersion);
  append_little_endian(prefix, XXH3_64bits(identity.data(), identity.size()), 8);
  return prefix;
}

PartId derived_id(const StoredVersion& version, const StoredVersion::Part& part) {
  std::string identity(version.data_directory.bytes());
  append_little_endian(identity, part.number, 4);
  append_little_endian(identity, part.size_bytes, 8);
  append_little_endian(identity, static_cast<uint64_t>(unix_ns(version.stamp)), 8);
  const XXH128_hash_t hash = XXH3_128bits(identity.data(), identity.size());
  PartId id;
  store_little_endian(id.data.data(), hash.low64 | 1, 8);
  store_little_endian(id.data.data() + 8, hash.high64, 8);
  return id;
}

bool is_transformed(const StoredVersion& version) {
  return is_encrypted(version) || version.is_tiered() || is_compressed(version);
}

uint64_t plain_size_of(const StoredVersion& version, const StoredVersion::Part& part) {
  if (is_encrypted(version) && !is_compressed(version)) {
    return dare::plain_size(part.size_bytes).value_or(part.size_bytes);
  }
  if (part.plain_bytes >= 0) return static_cast<uint64_t>(part.plain_bytes);
  if (version.parts.size() > 1) return part.size_bytes;
  return parse_integer<uint64_t>(value_of(version.system, kActualSizeKey))
      .value_or(part.size_bytes);
}

}  // namespace

bool is_private_key(std::string_view key) {
  return key == kPartIdsKey || key == kMarkerHistoryKey || key == kInlineDataKey ||
         key == kBareHolesKey || key == kPatchKey || key == kContentKey || key == kSupportKey;
}

bool describes_bytes(std::string_view key) {
  return key == kCompressionKey || key == kActualSizeKey || key == kSealedForKey ||
         key == keys::kChecksum || key == kEncryptedMultipartKey || key == kBareHolesKey ||
         key.starts_with(kEncryptionPrefix) || key.starts_with("x-minio-internal-transition");
}

bool is_encrypted(const StoredVersion& version) {
  return tells_of_encryption(version.system);
}

bool is_compressed(const StoredVersion& version) {
  return version.system.contains(kCompressionKey) &&
         value_of(version.system, kCompressionKey) != kPatchScheme;
}

std::string_view why_undecodable(const StoredVersion& version) {
  if (version.is_tiered()) return "MinIO moved it to a remote tier";
  if (is_compressed(version) && !has_s2_parts(version))
    return "it is compressed in a way that xlfs does not know";
  if (is_patch(version) && !patch_entry_of(version)) return "a newer xlfs patched it";
  return {};
}

bool is_visible(const StoredVersion& version) {
  return !marks::is_hidden(version.system) && !version.is_free() && !is_support(version);
}

bool is_patch(const StoredVersion& version) {
  return version.system.contains(kPatchKey);
}

bool is_support(const StoredVersion& version) {
  return version.system.contains(kSupportKey);
}

std::optional<PatchEntry> patch_entry_of(const StoredVersion& version) {
  Decoder in(value_of(version.system, kPatchKey));
  if (in.number() != kPatchEntryFormat) return std::nullopt;
  PatchEntry patch{in.up_to(kMaxObjectBytes), in.up_to(kMaxObjectBytes)};
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    patch.bases.push_back({ContentId{in.uuid()}, in.time()});
    if (patch.bases.back().stamp >= version.stamp) in.fail();
  }
  return in.ok() && in.at_end() ? std::optional(std::move(patch)) : std::nullopt;
}

std::vector<PatchEntry::Base> bases_of(const StoredVersion& version) {
  return patch_entry_of(version).value_or(PatchEntry()).bases;
}

void set_patch_entry(StoredVersion& version, const PatchEntry& patch) {
  Encoder out;
  out.number(kPatchEntryFormat)
      .number(patch.size_bytes)
      .number(patch.data_bytes)
      .number(patch.bases.size());
  for (const PatchEntry::Base& base : patch.bases) out.bytes(base.content.bytes()).time(base.stamp);
  set_value(version.system, kPatchKey, out.str());
  set_value(version.system, kCompressionKey, kPatchScheme);
  set_value(version.system, kActualSizeKey, concat(patch.size_bytes));
}

void make_support(StoredVersion& version) {
  set_value(version.system, kContentKey, content_of(version).bytes());
  set_value(version.system, kActualSizeKey, concat(plain_size_of(version)));
  version.id = {Uuid::random()};
  std::erase_if(version.user, [](const auto& field) { return field.first != keys::kEtag; });
  std::erase_if(version.system, [](const auto& field) {
    return !is_private_key(field.first) && !describes_bytes(field.first);
  });
  version.system.emplace(kSupportKey, "1");
  if (has_s2_parts(version)) set_value(version.system, kCompressionKey, kS2SupportScheme);
  version.system.emplace(kCompressionKey, kPatchScheme);
}

void unhide_from_minio(Metadata& system) {
  const std::string_view scheme = value_of(system, kCompressionKey);
  if (scheme == kS2SupportScheme) {
    set_value(system, kCompressionKey, kS2Scheme);
  } else if (scheme == kPatchScheme) {
    system.erase(std::string(kCompressionKey));
  }
}

ContentId content_of(const StoredVersion& version) {
  if (const auto id = Uuid::from_bytes(value_of(version.system, kContentKey))) return {*id};
  return content_of(ObjectVersion{.parts = own_parts_of(version)});
}

bool is_base(const StoredVersion& version, const PatchEntry::Base& base) {
  return version.stamp == base.stamp && version.has_part_files() &&
         content_of(version) == base.content;
}

std::vector<PartId> part_ids_of(const StoredVersion& version) {
  std::string_view stored = value_of(version.system, kPartIdsKey);
  const std::string prefix = stored.empty() ? std::string() : part_ids_prefix(version);
  const bool trusted = stored.size() == prefix.size() + kIdBytes * version.parts.size() &&
                       stored.starts_with(prefix);
  std::vector<PartId> ids;
  ids.reserve(version.parts.size());
  for (const auto& part : version.parts) {
    const size_t offset = prefix.size() + kIdBytes * ids.size();
    ids.push_back(trusted ? PartId{*Uuid::from_bytes(stored.substr(offset, kIdBytes))}
                          : derived_id(version, part));
  }
  return ids;
}

std::vector<PartId> stored_ids_of(const StoredVersion& version) {
  std::vector<PartId> ids = part_ids_of(version);
  if (!is_encrypted(version) || version.system.contains(kBareHolesKey)) return ids;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (ids[i].is_nil()) ids[i] = derived_id(version, version.parts[i]);
  }
  return ids;
}

void set_part_ids(StoredVersion& version, std::span<const PartId> ids) {
  std::string stored = part_ids_prefix(version);
  for (const PartId& id : ids) stored += id.bytes();
  set_value(version.system, kPartIdsKey, stored);
}

uint64_t plain_size_of(const StoredVersion& version) {
  if (const auto patch = patch_entry_of(version)) return patch->size_bytes;
  uint64_t size = 0;
  if (!is_transformed(version)) return version.size_bytes;
  for (const auto& part : version.parts) size += plain_size_of(version, part);
  return size;
}

std::vector<PartInfo> own_parts_of(const StoredVersion& version) {
  const bool transformed = is_transformed(version);
  const std::vector<PartId> ids = part_ids_of(version);
  std::vector<PartInfo> parts;
  for (size_t i = 0; i < ids.size(); ++i) {
    const auto& part = version.parts[i];
    parts.push_back(
        {part.number, transformed ? plain_size_of(version, part) : part.size_bytes, ids[i]});
  }
  return parts;
}

ObjectVersion view_of(StoredVersion version) {
  ObjectVersion view{version.id, version.stamp, version.delete_marker, 0, own_parts_of(version)};
  for (const PartInfo& part : view.parts) view.size_bytes += part.size_bytes;
  view.content = {Uuid::from_bytes(value_of(version.system, kContentKey)).value_or(Uuid())};
  if (const auto patch = patch_entry_of(version)) {
    view.patch = {patch->data_bytes, std::exchange(view.size_bytes, patch->size_bytes)};
    for (const PatchEntry::Base& base : patch->bases) view.patch->bases.push_back(base.content);
    view.parts = {{1, view.size_bytes, PartId{view.content}}};
  }
  if (!is_compressed(version)) version.system.erase(std::string(kCompressionKey));
  view.user = std::move(version.user);
  view.system = std::move(version.system);
  std::erase_if(view.system, [](const auto& field) { return is_private_key(field.first); });
  fit_mode_to_acl(view.user, view.system);
  return view;
}

}  // namespace xlfs
