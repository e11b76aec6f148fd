#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <unordered_set>
#include <vector>

#include "engine/api/object.h"

namespace xlfs {

// One part of a key: its data directory, and its place among the parts there.
struct PartPlace {
  Uuid directory;
  uint64_t index = 0;
};

// What a deep heal that goes one key at a time carries from call to call.
struct ScrubMemory {
  // Names files that were found sound and that several parts share, so that they are read once.
  std::unordered_set<uint64_t> sound_files;
  // The last part of the present key that is done. A heal skips the parts up to it, and advances
  // it.
  std::optional<PartPlace> done;
};

struct HealOptions {
  // Reads every shard and every copy of xl.meta from the disks, and verifies them. Otherwise most
  // part files are only checked for their size.
  bool deep = false;
  // May be empty. It is polled, and makes the heal end with kUnavailable.
  std::function<bool()> cancelled;
  // May be empty. A deep heal calls it after each stretch that it has read, with no lock held, so
  // it may rest. Its error ends the heal.
  std::function<Result<void>(uint64_t bytes)> on_read;
  // May be null.
  ScrubMemory* memory = nullptr;
};

struct HealCounts {
  uint64_t keys_checked = 0;
  uint64_t keys_healed = 0;
  // Written to the drives.
  uint64_t bytes_healed = 0;
  // Keys and data directories that a crash or a stale drive left behind.
  uint64_t debris_removed = 0;
  uint64_t versions_lost = 0;
  // Versions that parity could not rebuild, and that came from a peer or a backup.
  uint64_t versions_fetched = 0;
  // Read from the drives by a deep heal.
  uint64_t bytes_checked = 0;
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
  // Paths of the drives on which metadata or shards were rebuilt.
  std::set<std::string> mended_drives;
};

// How far the heal of one drive has got.
struct HealEstimate {
  // If false, the drive is being rebuilt, and the other fields apply.
  bool is_catching_up = false;
  // From 0 to just under 1. Absent until the site's files have been counted.
  std::optional<double> fraction_done;
  std::optional<std::chrono::seconds> time_left;
};

// Called after every few keys, on the thread that asked for the heal.
using HealProgress =
    std::function<void(const HealCounts&, std::string_view bucket, std::string_view key)>;

}  // namespace xlfs
