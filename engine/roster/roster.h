#pragma once

#include <array>

#include "engine/api/store_options.h"
#include "engine/drive/drive_set.h"
#include "engine/roster/drive_state.h"

namespace xlfs {

// The drives that make up the site. The roster recognises them at the start and when they return,
// formats new ones, and keeps each one's state. Calls that write must not overlap.
//
// A drive is known by its format.json, not by its path. Its DriveState says up to which batch it is
// durable, and whether it is healing. If MinIO has run on the drives, a new *epoch* begins: the old
// logs are set aside, and the drives count as unverified until a heal has gone over them all.
// election.h decides whose copy of a key counts when the drives differ.
class Roster {
 public:
  // What a drive's state file says, before the commit log is redone on that drive.
  struct RecordedState {
    uint64_t applied = 0;
    bool healing = true;
  };

  // Writes nothing unless every check passes. Afterwards the site's drives are locked and
  // reachable, and those that could be prepared are online. None is current yet.
  static Result<std::unique_ptr<Roster>> open(std::vector<std::shared_ptr<Drive>> drives,
                                              const LocalStoreOptions& options,
                                              const Logger& logger);

  DriveSet& drives() { return drives_; }
  const Uuid& deployment() const { return format_.deployment; }
  // The most advanced state that any drive had at the start.
  const DriveState& start_state() const { return start_; }
  RecordedState recorded_state(int position) const;
  bool is_unformatted(int position) const { return DriveMask(unformatted_).has(position); }
  // Set if the drives are one pool of several, and so show only some of the objects.
  const std::optional<Error>& other_pools() const { return other_pools_; }

  // Records on each of `drives` that it holds every batch up to `applied`, or that it is healing if
  // it is not in `current`. Gives the drives where that worked.
  DriveMask write_states(DriveMask drives, DriveMask current, uint64_t applied,
                         uint64_t journal_mark, bool verified);
  // Marks as unreachable each online drive that has vanished, been rolled back or has MinIO on it.
  void check_online_drives();

  enum class AdoptEmpty { kNo, kMountpointsOnly, kYes };
  // Checks whether the offline drive at `position` can be used now, and if so prepares it. Gives
  // its true position, which differs if the drives have been mounted in another order.
  std::optional<int> examine(int position, AdoptEmpty adopt_empty);

 private:
  class Opening;

  Roster(std::vector<std::shared_ptr<Drive>> drives, int parity, const LocalStoreOptions& options,
         const Logger& logger);

  // The drive's position in this site, or the reason why it has none. Empty for a blank drive.
  Result<std::optional<int>> position_of(const std::string& name, const Inspection& found) const;
  Result<void> prepare(int position, const Inspection& found);
  Result<void> check_may_format(int position) const;
  void leave_empty(int position);
  DriveState state_for(int position) const;

  const Logger& logger_;
  const std::function<Result<void>(const std::string&)> check_may_format_;
  DriveSet drives_;
  DriveFormat format_;
  DriveState start_;
  std::optional<Error> other_pools_;
  std::atomic<uint32_t> unformatted_ = 0;

  mutable std::mutex mutex_;
  std::array<RecordedState, kMaxDrives> recorded_states_{};
  // The modification time of MinIO's scratch directory at the last check. 0 until a prepared drive
  // has been checked.
  std::array<int64_t, kMaxDrives> scratch_times_{};
};

}  // namespace xlfs
