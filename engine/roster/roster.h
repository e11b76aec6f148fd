#pragma once

#include <array>

#include "engine/api/store_options.h"
#include "engine/drive/drive_set.h"
#include "engine/roster/drive_state.h"

namespace xlfs {

// The drives that make up one erasure set. The roster recognises them at the start and when they
// return, formats new ones, and keeps each one's state. Calls that write must not overlap.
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
    HealPlace heal;
  };

  SetId id() const { return id_; }
  DriveSet& drives() { return drives_; }
  const Uuid& deployment() const { return format_.deployment; }
  // The most advanced state that any drive of the site had at the start. Its `verified` and
  // `parity` are those of this set.
  const DriveState& start_state() const { return start_; }
  RecordedState recorded_state(int position) const;
  bool is_unformatted(int position) const { return DriveMask(unformatted_).has(position); }
  const DriveFormat& format() const { return format_; }

  // The places that a heal has reached. They hold once the drives have been flushed.
  using HealPlaces = std::array<HealPlace, kMaxDrives>;
  HealPlaces heal_places() const;
  // Sets the place of those of `drives` that have stayed online since `admissions`.
  void set_heal_place(DriveMask drives, const DriveSet::Admissions& admissions,
                      const HealPlace& place);
  // Notes that the drive lacks a batch which the commit log cannot give it.
  void note_missed(int position);

  // Records on each of `drives` that it holds every batch up to `applied`, or, if it is not in
  // `current`, that it is healing and how far that has got. Gives the drives where that worked.
  DriveMask write_states(DriveMask drives, DriveMask current, const HealPlaces& places,
                         uint64_t applied, uint64_t journal_mark, bool verified);
  // Writes the list of pools to the online drives, and later to each drive that returns. Fails
  // unless a write quorum has it.
  Result<void> write_pools(const PoolRecord& record);

  // Marks as unreachable each online drive that has vanished, been rolled back or has MinIO on it.
  void check_online_drives();

  enum class AdoptEmpty { kNo, kMountpointsOnly, kYes };
  // Checks whether the offline drive at `position` can be used now, and if so prepares it. Gives
  // its true position, which differs if the drives have been mounted in another order.
  std::optional<int> examine(int position, AdoptEmpty adopt_empty);

 private:
  friend class SetOpening;

  Roster(SetId id, std::vector<std::shared_ptr<Drive>> drives, int parity,
         const LocalStoreOptions& options, const Logger& logger);

  // The drive's position in this set, or the reason why it has none. Empty for a blank drive.
  Result<std::optional<int>> position_of(const std::string& name, const Inspection& found) const;
  Result<void> prepare(int position, const Inspection& found);
  Result<void> check_may_format(int position) const;
  void leave_empty(int position);
  DriveState state_for(int position) const;

  const SetId id_;
  const Logger& logger_;
  const std::function<Result<void>(const std::string&)> check_may_format_;
  DriveSet drives_;
  DriveFormat format_;
  DriveState start_;
  std::atomic<uint32_t> unformatted_ = 0;

  mutable std::mutex mutex_;
  std::array<RecordedState, kMaxDrives> recorded_states_{};
  HealPlaces heal_places_{};
  // Null while the site has no list of pools.
  std::shared_ptr<const PoolRecord> pools_;
  // The modification time of MinIO's scratch directory at the last check. 0 until a prepared drive
  // has been checked.
  std::array<int64_t, kMaxDrives> scratch_times_{};
};

}  // namespace xlfs
