#pragma once

#include "engine/drive/drive.h"

namespace xlfs {

// Space on one drive that ordinary writes must leave free, for removals and for settling.
struct Reserve {
  uint64_t bytes = 0;
  uint64_t files = 0;
};
Reserve reserve_of(const DriveSpace& space);

// Ballast is files that only take up bytes and inodes. They are deleted when the reserve itself is
// gone, as when something else has filled the disk. This makes them if there is room to spare.
Result<void> lay_ballast(Drive& drive);
// Whether there was any.
bool drop_ballast(Drive& drive);

// Runs `action`, and once more if it lacked space and ballast could be dropped.
template <typename Action>
Result<void> using_ballast(Drive& drive, const Action& action) {
  Result<void> result = action();
  if (result.is(ErrorCode::kNoSpace) && drop_ballast(drive)) return action();
  return result;
}

}  // namespace xlfs
