#pragma once

#include <functional>
#include <mutex>
#include <unordered_map>

#include "engine/crypto/key_ring.h"
#include "engine/parts/decompression_cache.h"
#include "engine/read/bucket_table.h"

namespace xlfs {

// The entry `top` and the entries of `meta` that it builds on, oldest first.
Result<std::vector<StoredVersion>> layers_of(const XlMeta& meta, StoredVersion top);

// Finds versions and opens their bytes. Thread-safe.
class VersionOpener {
 public:
  VersionOpener(KeyReader& keys, PoolStaging& sets, Pins& pins, const KeyRing& ring)
      : keys_(keys), sets_(sets), pins_(pins), ring_(ring) {}

  // As StoreHistory::stat and open.
  Result<ObjectVersion> stat(const Bucket& bucket, std::string_view key,
                             std::optional<VersionId> id);
  Result<std::shared_ptr<const OpenVersion>> open(const Bucket& bucket, std::string_view key,
                                                  std::optional<VersionId> id);
  // A shortcut for a small version that the caller knows to be current, and that `is_it` tells from
  // any other. It reads fewer drives than open(), and gives null if that is not enough.
  std::shared_ptr<const OpenVersion> open_small(
      const Bucket& bucket, std::string_view key,
      const std::function<bool(const StoredVersion&)>& is_it);
  // All the bytes of the current version of a small object.
  Result<std::string> read_whole(const Bucket& bucket, std::string_view key);

  // The part files of a version as they are stored, whatever the bytes in them mean.
  std::vector<std::shared_ptr<const VersionPart>> part_files(SetId set, const Bucket& bucket,
                                                             const std::string& path,
                                                             const StoredVersion& version,
                                                             std::string pending = paths::kPending);
  // The same, but also for holes and inline bytes, which come from `pending` if that has them. It
  // may be null.
  Result<std::vector<PartPtr>> stored_parts(SetId set, const Bucket& bucket,
                                            const std::string& path, const StoredVersion& version,
                                            const KeyChange* pending);
  // Opens a version of a key that a set-aside log has, and that may be in no xl.meta. The bytes of
  // each entry are among the key's payloads or in its data directory, which may still be in
  // `pending`.
  Result<std::shared_ptr<const OpenVersion>> open_logged(const Bucket& bucket, const KeyChange& key,
                                                         const StoredVersion& version,
                                                         const std::string& pending);

 private:
  // One entry that a version needs, once it has been pinned.
  struct Layer {
    StoredVersion entry;
    // Names the entry's files, and those of all that it builds on.
    std::string signature;
    // The indexes of its bases.
    std::vector<size_t> bases;
    // If this is set, the entry is already open and `stored` is empty.
    std::shared_ptr<const OpenVersion> open;
    Result<std::vector<PartPtr>> stored = std::vector<PartPtr>();
  };
  using PartFinder = std::function<Result<std::vector<PartPtr>>(const StoredVersion&)>;

  // These two are defined in version_opener_patches.cc.
  std::vector<Layer> pin_layers(const std::string& path, std::vector<StoredVersion> entries,
                                const PartFinder& find_parts);
  Result<std::shared_ptr<const OpenVersion>> compose(const Bucket& bucket, std::string_view key,
                                                     std::vector<Layer> layers);

  // Gives the entry's own parts, even for a patch. `stored` may have failed with kCorrupt.
  std::shared_ptr<OpenVersion> assemble(const Bucket& bucket, std::string_view key,
                                        StoredVersion version,
                                        Result<std::vector<PartPtr>> stored) const;

  KeyReader& keys_;
  PoolStaging& sets_;
  Pins& pins_;
  const KeyRing& ring_;
  mutable DecompressionCache decompressed_;

  // The layers that are open somewhere, by signature. Opening the next patch of a file that is in
  // use then reads only that patch's table.
  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const OpenVersion>> open_layers_;
  size_t sweep_at_ = 0;
};

}  // namespace xlfs
