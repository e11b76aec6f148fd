#pragma once

#include "engine/api/fold_report.h"
#include "engine/api/heal_report.h"
#include "engine/api/pool_status.h"

namespace xlfs {

struct DriveStatus {
  enum class State { kOnline, kOffline, kHealing, kUnformatted };

  std::string path;
  State state = State::kOnline;
  // Why the drive is not online, and the fix.
  std::string reason;
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;
  // Counts from 1, and is equal for drives on one file system, which fail together. 0 if unknown.
  int failure_domain = 0;
  // These count from when the disk joined the site.
  uint64_t io_errors = 0;
  uint64_t bad_checksums = 0;
  std::optional<Timestamp> last_fault_at;
  // Its reads take several times as long as those of the others, so they go round it.
  bool is_slow = false;
  // Its index in StoreStatus::sets, and its place in that set.
  size_t set = 0;
  int position = 0;
  // Only for a drive that is healing.
  HealEstimate heal;
};

struct SetStatus {
  // These two count from 0: among the pools that are in use, and within the pool.
  int pool_index = 0;
  int index = 0;
  // As PoolStatus::number.
  int pool = 0;
  int parity = 0;
  int read_quorum = 0;
  int write_quorum = 0;
};

struct StoreStatus {
  // This and the quorums are those of the set with the least parity.
  int parity = 0;
  bool writable = false;
  int read_quorum = 0;
  int write_quorum = 0;
  // By set, and then in the order of their positions.
  std::vector<DriveStatus> drives;
  // What else needs a person, and what they should do.
  std::vector<std::string> problems;
  Unfolded unfolded;
  // False while the index is being built, and listings must read every xl.meta.
  bool has_whole_index = false;
  std::vector<SetStatus> sets;
  // Includes the pools that are joining, and those that have been drained.
  std::vector<PoolStatus> pools;
  // Whether any pool takes its parity from LocalStoreOptions.
  bool follows_parity_option = false;

  int count_drives(size_t set, DriveStatus::State state) const;
  int domain_count() const;
  // How many failure domains can be lost, whichever they are, without losing a file.
  int domains_to_spare() const;
};

}  // namespace xlfs
