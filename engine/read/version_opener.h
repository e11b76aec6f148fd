#pragma once

#include "engine/crypto/key_ring.h"
#include "engine/read/bucket_table.h"

namespace xlfs {

// Finds versions and opens their bytes. Thread-safe.
class VersionOpener {
 public:
  VersionOpener(KeyReader& keys, ShardReader& shards, Pins& pins, const KeyRing& ring)
      : keys_(keys), shards_(shards), pins_(pins), ring_(ring) {}

  // As StoreHistory::stat and open.
  Result<ObjectVersion> stat(const Bucket& bucket, std::string_view key,
                             std::optional<VersionId> id);
  Result<std::shared_ptr<const OpenVersion>> open(const Bucket& bucket, std::string_view key,
                                                  std::optional<VersionId> id);
  // All the bytes of the current version of a small object.
  Result<std::string> read_whole(const Bucket& bucket, std::string_view key);

  // The part files of a version as they are stored, whatever the bytes in them mean.
  std::vector<std::shared_ptr<const VersionPart>> part_files(const Bucket& bucket,
                                                             const std::string& path,
                                                             const StoredVersion& version,
                                                             std::string pending = paths::kPending);
  // Opens a version that a set-aside log names, and that may be in no xl.meta. Its bytes are
  // `logged` or, if that is null, in its data directory, which may still be in `pending`.
  std::shared_ptr<const OpenVersion> open_logged(const Bucket& bucket, std::string_view key,
                                                 StoredVersion version, const SharedBytes& logged,
                                                 std::string pending);

 private:
  Result<std::vector<PartPtr>> stored_parts(const Bucket& bucket, const std::string& path,
                                            const StoredVersion& version, const KeyChange* pending);
  // `stored` may have failed with kCorrupt.
  std::shared_ptr<const OpenVersion> assemble(const Bucket& bucket, std::string_view key,
                                              StoredVersion version,
                                              Result<std::vector<PartPtr>> stored) const;
  Result<std::vector<PartPtr>> plain_parts(const OpenVersion& open, const StoredVersion& version,
                                           const std::vector<PartPtr>& stored) const;

  KeyReader& keys_;
  ShardReader& shards_;
  Pins& pins_;
  const KeyRing& ring_;
};

}  // namespace xlfs
