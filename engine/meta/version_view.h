#pragma once

#include "engine/meta/xl_meta.h"

// Converts between what xl.meta stores of a version and what the store's callers see of it.
namespace xlfs {

// System metadata that only the store reads and writes.
constexpr std::string_view kPartIdsKey = "x-minio-internal-xlfs-parts";
constexpr std::string_view kMarkerHistoryKey = "x-minio-internal-xlfs-history";
// The plain size, in decimal.
constexpr std::string_view kActualSizeKey = "X-Minio-Internal-actual-size";
// If an encrypted version has moved: the old "BUCKET/KEY" for which its object key is still sealed.
constexpr std::string_view kSealedForKey = "x-minio-internal-xlfs-sealed-for";
// Present if each part of an encrypted version has a key of its own.
constexpr std::string_view kEncryptedMultipartKey = "X-Minio-Internal-Encrypted-Multipart";
// "1" if the holes of an encrypted version are stored as zeros rather than encrypted.
constexpr std::string_view kBareHolesKey = "x-minio-internal-xlfs-bare-holes";

bool is_private_key(std::string_view key);
// Whether the system metadata `key` says how to read a version's bytes, and so goes with them.
bool describes_bytes(std::string_view key);

bool is_encrypted(const StoredVersion& version);
// Why xlfs cannot give the version's plain bytes, whatever its keys. Empty if it can.
std::string_view why_undecodable(const StoredVersion& version);

// Whether the version is neither a hidden entry nor a free version.
bool is_visible(const StoredVersion& version);

std::vector<PartId> part_ids_of(const StoredVersion& version);
// As part_ids_of(), but for the stored bytes: an encrypted hole is not zeros, so its id is not nil.
std::vector<PartId> stored_ids_of(const StoredVersion& version);
// The version's data directory and parts must be set.
void set_part_ids(StoredVersion& version, std::span<const PartId> ids);

// The same as view_of(version).size_bytes, but cheaper.
uint64_t plain_size_of(const StoredVersion& version);
ObjectVersion view_of(StoredVersion version);

}  // namespace xlfs
