#pragma once

#include "engine/api/pool_status.h"
#include "engine/drive/drive.h"
#include "engine/drive/format_json.h"
#include "engine/drive/set_id.h"

namespace xlfs {

// The list of a site's pools, of which every drive has a copy. A site that has only ever had one
// erasure set stores none.
struct PoolRecord {
  struct Set {
    SetId id{};
    // Both are by position. The paths are where the drives were last found.
    std::vector<Uuid> drives;
    std::vector<std::string> paths;

    friend bool operator==(const Set&, const Set&) = default;
  };
  struct Pool {
    PoolState state = PoolState::kActive;
    // Absent for a pool that follows LocalStoreOptions::parity.
    std::optional<int> parity;
    std::string algorithm{kUsualSetAlgorithm};
    std::vector<Set> sets;

    std::vector<std::string> paths() const;
    friend bool operator==(const Pool&, const Pool&) = default;
  };

  // Of two copies, the one with the higher revision counts. It is 0 until the list is stored.
  uint64_t revision = 0;
  Uuid deployment;
  // The set that has the commit log, the journal and the other logs.
  SetId log_set{};
  // A pool stays listed when it has been drained, so that its old drives are known for what they
  // are.
  std::vector<Pool> pools;

  // Appends a pool that has the sets of `format`, and gives it. The paths are left empty.
  Pool& add_pool(const DriveFormat& format);
  // The format.json of the set's first drive.
  DriveFormat format_of(const Pool& pool, const Set& set) const;

  std::string encode() const;
  // kUnsupported if a newer xlfs wrote it, and kCorrupt for anything else.
  static Result<PoolRecord> decode(std::string_view bytes);
  // The write is durable.
  Result<void> write(Drive& drive) const;

  friend bool operator==(const PoolRecord&, const PoolRecord&) = default;
};

}  // namespace xlfs
