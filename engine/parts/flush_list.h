#pragma once

#include <set>

#include "engine/drive/drive_set.h"

namespace xlfs {

// Files and directories to make durable on several drives at once.
class FlushList {
 public:
  void add(std::string path) { paths_.insert(std::move(path)); }

  // Flushes the paths that exist. Gives the drives where that worked; the others go offline.
  DriveMask flush(DriveSet& drives, DriveMask which) const;

 private:
  // Children before their parents.
  std::set<std::string, std::greater<>> paths_;
};

}  // namespace xlfs
