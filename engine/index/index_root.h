#pragma once

#include "engine/api/object.h"
#include "engine/index/page_tree.h"

namespace xlfs {

// How far the index has been built from the drives.
struct BuildPlace {
  bool is_whole = false;
  // Until it is whole: every key up to and including this "BUCKET/KEY" has its row.
  std::string built_to;

  friend bool operator==(const BuildPlace&, const BuildPlace&) = default;
};

// The index as of one batch. Its file is named for that batch, and lies among the epoch's logs. So
// none is found if the drives have got ahead of the index, or if MinIO has run on them.
struct IndexRoot {
  BatchId batch{};
  // No file has this number or a higher one. Of two roots of one batch, the later has the higher.
  uint64_t next_file = 0;
  TreeTop top;
  BuildPlace place;

  std::string to_file() const;
  static Result<IndexRoot> from_file(std::string_view file);

  // The latest root of `batch` that a reachable drive has in `directory`.
  static std::optional<IndexRoot> find(DriveSet& drives, const std::string& directory,
                                       BatchId batch);
  // Succeeds if one of `targets` has taken it. It is not flushed.
  Result<void> write(DriveSet& drives, DriveMask targets, const std::string& directory) const;
  // Removes every root but this one on `targets`.
  void remove_others(DriveSet& drives, DriveMask targets, const std::string& directory) const;
};

}  // namespace xlfs
