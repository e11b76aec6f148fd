#pragma once

#include "engine/drive/drive.h"

namespace xlfs {

// Space on one drive that ordinary writes must leave free, for removals and for settling.
struct Reserve {
  uint64_t bytes = 0;
  uint64_t files = 0;
};
Reserve reserve_of(const DriveSpace& space);

// Ballast is a set of files that only take up bytes and inodes. They are deleted, a piece at a
// time, when even the reserve is gone, as when another program has filled the disk. This function
// makes the files, if there is room to spare.
Result<void> lay_ballast(Drive& drive);

// Writes of file data may drop only half of the ballast, so that removals always have room.
enum class BallastUse { kData, kBookkeeping };
// Deletes one piece of the ballast. Gives whether that worked; it does not if no piece is left.
bool drop_ballast(Drive& drive, BallastUse use);

// Runs `action`, and again for as long as it lacks space and ballast can be dropped.
template <typename Action>
auto using_ballast(Drive& drive, const Action& action, BallastUse use = BallastUse::kBookkeeping) {
  auto result = action();
  while (result.is(ErrorCode::kNoSpace) && drop_ballast(drive, use)) result = action();
  return result;
}

}  // namespace xlfs
