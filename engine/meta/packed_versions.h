#pragma once

#include "engine/meta/xl_meta.h"

namespace xlfs {

// The entries of a key, packed once for all drives.
class PackedVersions {
 public:
  explicit PackedVersions(std::span<const StoredVersion> versions);

  // The xl.meta for the drive at `position`. `shards` is empty, or has each version's inline shard.
  // After these versions come the last `kept` entries of `old`, that drive's present file.
  std::string file(int position, std::span<const std::optional<std::string>> shards = {},
                   const XlMeta& old = {}, size_t kept = 0) const;
  // The fingerprint of what file() gives.
  uint64_t fingerprint(const XlMeta& old = {}, size_t kept = 0) const;
  size_t size_bytes() const { return body_.size(); }

 private:
  struct Entry {
    VersionId id;
    // The offset in body_ of the one byte that differs between drives. 0 for a delete marker.
    size_t index_offset = 0;
    std::array<uint8_t, kMaxDrives> shard_at{};
  };

  std::string body_;
  std::vector<Entry> entries_;
  uint64_t fingerprint_ = 0;
};

}  // namespace xlfs
