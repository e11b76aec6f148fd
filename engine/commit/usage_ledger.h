#pragma once

#include <unordered_set>

#include "engine/commit/commit_record.h"
#include "engine/commit/patch_ledger.h"
#include "engine/commit/usage_rows.h"
#include "engine/read/key_reader.h"

namespace xlfs {

// What the versions of one key add to LocalStore::used_bytes. `has_current` says that they are the
// key's newest entries.
uint64_t used_bytes_of(std::string_view key, std::span<const StoredVersion> versions,
                       bool has_current = true);

// The bytes and the usage of each bucket. Commit records carry the changes and each flush saves the
// sums, so only a bucket with no saved sum, such as one that MinIO filled, is ever walked.
// Thread-safe.
class UsageLedger final : public StoreUsage {
 public:
  using Sums = std::map<std::string, uint64_t, std::less<>>;

  // Reads the newest saved sums whose batch lies between `flushed` and `last`.
  UsageLedger(DriveSet& drives, const BucketTable& buckets, const Clock& clock,
              std::string directory, BatchId flushed, BatchId last);

  std::optional<Usage> usage() const override;
  bool visit_rows(std::string_view directory, const RowVisitor& visit) const override;
  bool has_quotas() const override;
  std::vector<QuotaUse> quotas_over(std::string_view directory, uint32_t uid,
                                    uint32_t gid) const override;
  std::vector<QuotaUse> quotas_below(std::string_view directory) const override;

  // Every batch after `flushed` must be added, in order, before readers can see its keys.
  void add(const CommitRecord& record);
  // Call this once the log is redone. Notes which of these buckets still need a count.
  void expect(std::span<const std::string> buckets);
  uint64_t used_bytes(std::string_view bucket) const;
  // False while the bucket is still to be counted.
  bool is_known(std::string_view bucket) const;

  // Adds `bytes`, which may be negative, to the bucket's growth that was admitted but is not yet
  // committed. Gives the new total.
  uint64_t reserve(const std::string& bucket, int64_t bytes);
  // The same for quotas, until release(). Fails with kOverQuota, and then reserves nothing.
  using Reservation = std::map<QuotaScope, UsageAmount>;
  Result<Reservation> reserve(const UsageTable& growth);
  void release(const Reservation& reservation);

  // Goes on counting buckets while commits run. For one thread at a time. True if a count ended.
  Result<bool> count(KeyReader& reader, const std::function<bool()>& cancelled);

  PatchLedger& patches() { return patches_; }

  struct State {
    // The sizes of the buckets that need no count, and the unfolded bytes of keys, whose names have
    // a '/'.
    Sums sums;
    UsageRows::Saved rows;
  };
  State state();
  // Writes the state to `drives`, unflushed. For one thread at a time.
  void save(const State& state, BatchId last, DriveMask drives);
  // Call this once what save() wrote is flushed. Deletes the older files.
  void prune(const State& state, BatchId last, DriveMask drives);

  static Result<Sums> parse_file(std::string_view bytes);
  // The keys that had patches, by the sums that an earlier run saved at or after `flushed`.
  static std::set<std::string> patched_paths(DriveSet& drives, const std::string& directory,
                                             BatchId flushed);

 private:
  // A count under way. The bytes that a key had before it began are added exactly once: when the
  // walk reaches the key or, if that comes first, when the key first changes.
  struct Count {
    std::string passed;
    std::unordered_set<std::string> changed;
  };
  struct Account {
    int64_t bytes = 0;
    std::optional<Count> count;
  };

  Result<bool> count_bucket(KeyReader& reader, const std::string& bucket, const std::string& after,
                            const std::function<bool()>& cancelled);

  DriveSet& drives_;
  const Clock& clock_;
  const std::string directory_;
  BatchId loaded_{};
  PatchLedger patches_;

  mutable std::mutex mutex_;
  std::map<std::string, Account, std::less<>> accounts_;
  std::map<std::string, int64_t> reserved_;
  mutable UsageRows rows_;
};

}  // namespace xlfs
