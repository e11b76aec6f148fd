#pragma once

#include "engine/parts/decompression_cache.h"
#include "engine/parts/part_kinds.h"

namespace xlfs {

// The plain bytes of a part that MinIO compressed. A read decodes and verifies only the blocks that
// it touches. To find them it steps over the chunks before them, from the nearest position that
// the part's index or an earlier read has given.
class CompressedPart final : public BoundedPart {
 public:
  struct Stream {
    // The compressed bytes. They are an EncryptedPart if the version is encrypted too.
    PartPtr bytes;
    // The same for the same stream each time that it is opened, and for no other stream.
    std::string name;
    // Gives the stream's index, or "". May be empty.
    std::function<std::string()> index;
  };

  // The cache must outlive the part. `entry` is that of the version, and may be null.
  CompressedPart(const PartInfo& plain, Stream stream, DecompressionCache& cache,
                 std::shared_ptr<const StoredVersion> entry = {});

  const PartPtr& compressed() const { return stream_.bytes; }
  const std::shared_ptr<const StoredVersion>& entry() const { return entry_; }
  bool is_in_memory() const override;

 private:
  Result<void> read_within(uint64_t offset, std::span<char> out) const override;
  SeekTable& table() const;
  Result<s2::ChunkSize> measure(s2::Position at) const;
  Result<void> decode(s2::Position at, s2::ChunkSize chunk, std::span<char> out) const;
  // Fails if the stream has another block at or after `at`.
  Result<void> check_ends(s2::Position at) const;

  const Stream stream_;
  DecompressionCache& cache_;
  const std::shared_ptr<const StoredVersion> entry_;
  // The table is fetched at the first read, since a version may have thousands of parts.
  mutable std::once_flag has_table_;
  mutable std::shared_ptr<SeekTable> table_;
};

// Only a version that has all the same bytes can share such a part. Any other must write them.
inline bool is_compressed(const PartPtr& part) {
  return dynamic_cast<const CompressedPart*>(part.get()) != nullptr;
}

// Whether the drives hold the bytes of a stored part encrypted. False for null.
bool is_stored_encrypted(const PartPtr& part);

}  // namespace xlfs
