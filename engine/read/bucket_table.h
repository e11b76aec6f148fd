#pragma once

#include <atomic>

#include "engine/api/snapshot.h"
#include "engine/meta/bucket_metadata.h"
#include "engine/read/key_reader.h"

namespace xlfs {

struct Bucket {
  BucketMetadata metadata;
  // The name that the bucket gets in the trash if it is removed. `pin` keeps it there while in use.
  Uuid trash;
  Pin pin;

  static std::shared_ptr<Bucket> make(BucketMetadata metadata, Pins& pins);
  std::string trash_path() const;
};
using BucketPtr = std::shared_ptr<const Bucket>;
// Buckets by name. The pointer is null for a bucket that is removed.
using BucketChanges = std::map<std::string, BucketPtr, std::less<>>;

// Whether a directory in a drive's root may be a bucket.
bool may_be_bucket(const DirectoryEntry& entry);

// The buckets, and the peers and snapshots that keep their versioning on. Thread-safe.
class BucketTable {
 public:
  // With `encrypts_all` every bucket encrypts, whatever its settings.
  BucketTable(Pins& pins, bool encrypts_all);

  // Finds the system bucket too.
  Result<BucketPtr> find(std::string_view name) const;
  // Sorted by name, without the system bucket.
  std::vector<BucketPtr> all() const;
  void apply(const BucketChanges& changes);
  // Differs after each change to a bucket.
  uint64_t generation() const { return generation_; }

  std::vector<Uuid> peers() const;
  void set_peers(std::vector<Uuid> peers);
  Snapshots snapshots() const;
  void set_snapshots(Snapshots snapshots);
  TermId term() const { return term_; }
  void set_term(TermId term) { term_ = term; }
  BucketInfo info_of(const Bucket& bucket) const;
  bool encrypts(const Bucket& bucket) const;

 private:
  const BucketPtr system_;
  const bool encrypts_all_;
  std::atomic<TermId> term_{};
  std::atomic<uint64_t> generation_ = 1;
  mutable std::mutex mutex_;
  BucketChanges buckets_;
  std::vector<Uuid> peers_;
  Snapshots snapshots_ = std::make_shared<std::vector<Snapshot>>();
};

}  // namespace xlfs
