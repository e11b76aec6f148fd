#pragma once

#include <mutex>

#include "engine/scan/scan_visitor.h"
#include "engine/store/local_store.h"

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

  friend bool operator==(const BucketUsage&, const BucketUsage&) = default;
};

struct Usage {
  Timestamp counted_at;
  std::map<std::string, BucketUsage, std::less<>> buckets;

  BucketUsage total() const;
};

// Counts what each bucket holds, and keeps the last whole count in the store. Thread-safe.
class UsageVisitor : public ScanVisitor {
 public:
  UsageVisitor(LocalStore& store, const Clock& clock, const Logger& logger);

  // Absent until a cycle has run from start to end.
  std::optional<Usage> usage();
  std::optional<uint64_t> object_count();

  void begin_cycle(bool resumed) override;
  void visit(std::string_view bucket, std::string_view key,
             std::span<const ObjectVersion> versions) override;
  void end_cycle() override;

 private:
  LocalStore& store_;
  const Clock& clock_;
  const Logger& logger_;
  // Only on the scanner's thread. Absent during a resumed cycle.
  std::optional<Usage> counting_;

  std::mutex mutex_;
  std::optional<Usage> counted_;
};

}  // namespace xlfs
