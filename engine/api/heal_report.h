#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "engine/api/object.h"

namespace xlfs {

struct HealOptions {
  // Reads and verifies every shard. Otherwise most part files are only checked for their size.
  bool deep = false;
  // May be empty. It is polled, and makes the heal end with kUnavailable.
  std::function<bool()> cancelled;
};

struct HealCounts {
  uint64_t keys_checked = 0;
  uint64_t keys_healed = 0;
  // Written to the drives.
  uint64_t bytes_healed = 0;
  // Keys and data directories that a crash or a stale drive left behind.
  uint64_t debris_removed = 0;
  uint64_t versions_lost = 0;
};

// A version that too few drives hold to rebuild it. Its remains are left in place.
struct LostVersion {
  std::string bucket;
  std::string key;
  // Nil for the null version, and also if the key's whole history is unreadable.
  VersionId version;
  std::string reason;
};

struct HealReport {
  static constexpr size_t kMaxListed = 10000;

  HealCounts counts;
  // The first kMaxListed of counts.versions_lost.
  std::vector<LostVersion> lost;
  // Paths of the empty drives that were taken into the site.
  std::vector<std::string> adopted_drives;
  // Paths of the drives that are still not whole, because they are or went offline.
  std::vector<std::string> unhealed_drives;
};

// Called after each key, on the healing thread.
using HealProgress =
    std::function<void(const HealCounts&, std::string_view bucket, std::string_view key)>;

}  // namespace xlfs
