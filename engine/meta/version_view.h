#pragma once

#include <optional>

#include "engine/meta/xl_meta.h"

// Converts between what xl.meta stores of a version and what the store's callers see of it.
namespace xlfs {

// System metadata that only the store reads and writes.
constexpr std::string_view kPartIdsKey = "x-minio-internal-xlfs-parts";
constexpr std::string_view kMarkerHistoryKey = "x-minio-internal-xlfs-history";
constexpr std::string_view kCompressionKey = "X-Minio-Internal-compression";
// The plain size, in decimal.
constexpr std::string_view kActualSizeKey = "X-Minio-Internal-actual-size";
// If an encrypted version has moved: the old "BUCKET/KEY" for which its object key is still sealed.
constexpr std::string_view kSealedForKey = "x-minio-internal-xlfs-sealed-for";
// Present if each part of an encrypted version has a key of its own.
constexpr std::string_view kEncryptedMultipartKey = "X-Minio-Internal-Encrypted-Multipart";
// "1" if the holes of an encrypted version are stored as zeros rather than encrypted.
constexpr std::string_view kBareHolesKey = "x-minio-internal-xlfs-bare-holes";

// ObjectVersion::content, as 16 bytes.
constexpr std::string_view kContentKey = "x-minio-internal-xlfs-content";
// "1" on a *support*: an entry that is no version, and stays only because a patch builds on it.
constexpr std::string_view kSupportKey = "x-minio-internal-xlfs-support";

// What the entry of a patch says of it.
struct PatchEntry {
  // Another entry of the same key, which is always older.
  struct Base {
    ContentId content;
    Timestamp stamp;
  };
  uint64_t size_bytes = 0;
  uint64_t data_bytes = 0;
  std::vector<Base> bases;
};

bool is_patch(const StoredVersion& version);
bool is_support(const StoredVersion& version);
// Empty if the entry is no patch, or a newer xlfs wrote it.
std::optional<PatchEntry> patch_entry_of(const StoredVersion& version);
std::vector<PatchEntry::Base> bases_of(const StoredVersion& version);
// These two also name a compression that MinIO does not know, so that it refuses to serve the
// entry.
void set_patch_entry(StoredVersion& version, const PatchEntry& patch);
// Gives the entry an id of its own, and keeps only the metadata that is needed to read its bytes.
void make_support(StoredVersion& version);
// Takes the scheme that hides a support from MinIO out of metadata that was copied from one.
void unhide_from_minio(Metadata& system);
ContentId content_of(const StoredVersion& version);
// Whether this entry is the one that `base` names.
bool is_base(const StoredVersion& version, const PatchEntry::Base& base);

bool is_private_key(std::string_view key);
// Whether the system metadata `key` says how to read a version's bytes, and so goes with them.
bool describes_bytes(std::string_view key);

bool is_encrypted(const StoredVersion& version);
// Whether MinIO compressed its parts, in whatever way.
bool is_compressed(const StoredVersion& version);
// Why xlfs cannot give the version's plain bytes, whatever its keys. Empty if it can.
std::string_view why_undecodable(const StoredVersion& version);

// Whether the entry is neither hidden, nor a free version, nor a support.
bool is_visible(const StoredVersion& version);

std::vector<PartId> part_ids_of(const StoredVersion& version);
// As part_ids_of(), but for the stored bytes: an encrypted hole is not zeros, so its id is not nil.
std::vector<PartId> stored_ids_of(const StoredVersion& version);
// The version's data directory and parts must be set.
void set_part_ids(StoredVersion& version, std::span<const PartId> ids);

// The same as view_of(version).size_bytes, but cheaper.
uint64_t plain_size_of(const StoredVersion& version);
ObjectVersion view_of(StoredVersion version);
// The plain sizes and the ids of the entry's own parts, which for a patch are not the version's.
std::vector<PartInfo> own_parts_of(const StoredVersion& version);

}  // namespace xlfs
