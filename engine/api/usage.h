#pragma once

#include <compare>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "engine/api/object.h"

namespace xlfs {

// Sizes are as clients see them, so parts that versions share count for each.
struct BucketUsage {
  // Keys whose current version is live, other than directory markers, and those versions' bytes.
  uint64_t objects = 0;
  uint64_t current_bytes = 0;
  // These two count current and non-current versions together.
  uint64_t versions = 0;
  uint64_t total_bytes = 0;
  uint64_t delete_markers = 0;

  uint64_t noncurrent_versions() const { return versions - objects; }
  uint64_t noncurrent_bytes() const { return total_bytes - current_bytes; }
  // The sums wrap around, so a difference can be added as well.
  void add(const BucketUsage& other, int sign = 1);

  friend bool operator==(const BucketUsage&, const BucketUsage&) = default;
};

struct Usage {
  Timestamp counted_at;
  std::map<std::string, BucketUsage, std::less<>> buckets;

  BucketUsage total() const;
};

// The user or group of an object that records none.
constexpr uint32_t kNoOwner = UINT32_MAX;

// Where something lies, and whose it is.
struct UsageRow {
  // "BUCKET/" or "BUCKET/DIRECTORY/". What is in its subdirectories has rows of its own.
  std::string directory;
  uint32_t uid = kNoOwner;
  uint32_t gid = kNoOwner;
  // For old versions that were current when some snapshot became whole: keys::kWrittenAfter of
  // those versions, and of the ones that replaced them. Otherwise both are 0.
  uint64_t written_after = 0;
  uint64_t replaced_after = 0;

  friend auto operator<=>(const UsageRow&, const UsageRow&) = default;
};

// Bytes are counted before parity, without holes, and once however many names or versions share
// them.
struct UsageAmount {
  int64_t files = 0;
  int64_t directories = 0;
  int64_t bytes = 0;
  int64_t history_bytes = 0;

  void add(const UsageAmount& other, int sign = 1);
  // What counts toward a quota.
  int64_t all_bytes() const { return bytes + history_bytes; }
  int64_t all_files() const { return files + directories; }
  friend bool operator==(const UsageAmount&, const UsageAmount&) = default;
};

// What a quota covers: everything below a directory, or what one user or group has there.
struct QuotaScope {
  enum class Of : uint8_t { kAll, kUser, kGroup };

  // As in UsageRow.
  std::string directory;
  Of of = Of::kAll;
  uint32_t id = 0;

  bool covers(std::string_view below, uint32_t uid, uint32_t gid) const {
    return below.starts_with(directory) && (of == Of::kAll || id == (of == Of::kUser ? uid : gid));
  }
  friend auto operator<=>(const QuotaScope&, const QuotaScope&) = default;
};

struct QuotaLimits {
  std::optional<uint64_t> bytes;
  std::optional<uint64_t> files;
};

using Quotas = std::map<QuotaScope, QuotaLimits>;
// The document of settings::kQuotas. The directories must be in that bucket.
std::string encode_quotas(const Quotas& quotas);
Result<Quotas> decode_quotas(std::string_view bucket, std::string_view document);

struct QuotaUse {
  QuotaScope scope;
  QuotaLimits limits;
  UsageAmount used;

  // Fails with kOverQuota if there is no room for that much more. Nothing more always fits.
  Result<void> check_room(int64_t bytes, int64_t files) const;
};

// What a site's buckets hold, as of the last commit. No call does I/O. Thread-safe.
class StoreUsage {
 public:
  virtual ~StoreUsage() = default;

  // Absent while some bucket is being counted, as after MinIO has run on the drives.
  virtual std::optional<Usage> usage() const = 0;
  // Visits the rows at and below a directory, or with "" all rows. `visit` must not call the store.
  // Gives false if the rows are too low, because their bucket is being counted.
  using RowVisitor = std::function<void(const UsageRow&, const UsageAmount&)>;
  virtual bool visit_rows(std::string_view directory, const RowVisitor& visit) const = 0;

  virtual bool has_quotas() const = 0;
  // The quotas that cover what this user and group have in a directory.
  virtual std::vector<QuotaUse> quotas_over(std::string_view directory, uint32_t uid,
                                            uint32_t gid) const = 0;
  // The quotas of a directory and of all below it.
  virtual std::vector<QuotaUse> quotas_below(std::string_view directory) const = 0;
};

}  // namespace xlfs
