#pragma once

#include <array>

#include "engine/api/object_store.h"
#include "engine/drive/drive_set.h"

namespace xlfs {

// The free space of the drives as last measured, less what was written since. Thread-safe.
class SpaceMeter {
 public:
  // The space that a write takes on each drive.
  struct Need {
    uint64_t bytes = 0;
    uint64_t files = 0;
    // How many of `bytes` are file contents, rather than metadata.
    uint64_t data_bytes = 0;
  };
  enum class UseReserve { kNo, kYes };

  SpaceMeter(DriveSet& drives, const Logger& logger) : drives_(drives), logger_(logger) {}

  void measure();
  void note_written(Need written);

  // Fails with kNoSpace unless a write quorum of drives has room, and logs that at most once a
  // minute. Does no I/O.
  Result<void> check(Need need, UseReserve use_reserve) const;
  // The online drives that have room.
  DriveMask with_room(Need need, UseReserve use_reserve) const;
  // The space that `bytes` of contents in `objects` objects take.
  Need need_for(uint64_t bytes, uint64_t objects) const;

  DriveSpace space_of(int position) const;
  // `neighbours` has, for each online drive of the site's other sets, its DriveSpace::file_system.
  Capacity capacity(std::span<const uint64_t> neighbours = {}) const;

 private:
  // How many online drives draw on the same file system. Needs mutex_.
  uint64_t sharers_of(int position) const;

  DriveSet& drives_;
  const Logger& logger_;
  mutable std::mutex mutex_;
  mutable SteadyTime next_complaint_;
  std::array<DriveSpace, kMaxDrives> spaces_{};
};

}  // namespace xlfs
