#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/api/object_store.h"

namespace xlfs {

// A site is a list of pools, and a pool is one or more erasure sets of equal size. The numbers of
// these states are stored on the drives.
enum class PoolState : uint8_t {
  // The next opening of the store formats its drives.
  kJoining,
  kActive,
  // It gets no new files, and those that it has are being moved to other pools.
  kDraining,
  // All its files have been moved. The next opening moves the logs, and lets go of its drives.
  kEmptied,
  // It is no longer part of the site.
  kDrained,
};

// What the drain of a pool has done since the store was opened.
struct DrainProgress {
  uint64_t keys_moved = 0;
  uint64_t bytes_moved = 0;
  // What holds it up, and the fix. Empty while nothing does.
  std::string obstacle;
};

struct PoolStatus {
  // Counts from 1, and is never given to another pool.
  int number = 0;
  PoolState state = PoolState::kActive;
  std::vector<std::string> drives;
  int sets = 0;
  // These three are set only for a pool that is in use.
  int parity = 0;
  Capacity capacity;
  DrainProgress drain;
};

}  // namespace xlfs
