#pragma once

#include <functional>

#include "engine/api/object.h"

namespace xlfs {

class KeyInventory;

struct Finding {
  enum class Kind {
    kDiffers,
    // Replication knows of the difference, and has yet to put it right.
    kOwed,
  };

  Kind kind = Kind::kDiffers;
  std::string bucket;
  // Empty for the bucket itself.
  std::string key;
  std::optional<VersionId> version;
  std::string reason;
};

struct VerifyReport {
  static constexpr size_t kMaxListed = 1000;

  uint64_t keys_checked = 0;
  uint64_t versions_checked = 0;
  uint64_t differences = 0;
  uint64_t owed = 0;
  // The first kMaxListed of each kind.
  std::vector<Finding> findings;
};

struct VerifyOptions {
  // Whether the inventories have digests of the bytes.
  bool deep = false;
  // Is called after each key. May be empty.
  std::function<void(const VerifyReport&)> progress;
  // If this gives false for a bucket, only the bucket's existence is compared. May be empty.
  std::function<bool(std::string_view bucket)> is_replicated;
};

// Compares two sites' buckets, versions, winners and metadata, holding a page of each at a time.
// Both may be in use: a key that seems to differ is read again.
Result<VerifyReport> verify(KeyInventory& here, KeyInventory& there, const VerifyOptions& options);

}  // namespace xlfs
