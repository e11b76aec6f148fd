#pragma once

#include <array>

#include "engine/api/store_options.h"
#include "engine/drive/drive_set.h"
#include "engine/roster/drive_state.h"

namespace xlfs {

// Which drives make up the site: recognises them at start and when they return, formats new ones,
// and keeps each one's state. Calls that write must not overlap.
class Roster {
 public:
  // Where a drive stands, before the commit log is redone on it.
  struct RecordedState {
    uint64_t applied = 0;
    bool healing = true;
  };

  // Nothing is written unless all is in order. Afterwards the site's drives are locked and
  // reachable, and those that took the preparation are online. None is current yet.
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

  // Records that these drives hold all up to `applied`, or are healing if they are not `current`.
  // Gives those where that worked.
  DriveMask write_states(DriveMask drives, DriveMask current, uint64_t applied,
                         uint64_t journal_mark, bool verified);
  // Makes the online drives that vanished, went back in time or are written by MinIO unreachable.
  void check_online_drives();

  enum class AdoptEmpty { kNo, kMountpointsOnly, kYes };
  // Looks whether the drive that is not online at `position` can be used now, and prepares it.
  // Gives its true position.
  std::optional<int> examine(int position, AdoptEmpty adopt_empty);

 private:
  class Opening;

  Roster(std::vector<std::shared_ptr<Drive>> drives, int parity, const LocalStoreOptions& options,
         const Logger& logger);

  // Where the drive belongs in this site, or why it does not. Empty for an empty drive.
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
  // When MinIO's scratch directory last changed, since the drive was prepared. 0 until it is known.
  std::array<int64_t, kMaxDrives> scratch_times_{};
};

}  // namespace xlfs
