#pragma once

#include <set>

#include "engine/drive/drive_set.h"

namespace xlfs {

// Files and directories to make durable on several drives at once.
class FlushList {
 public:
  void add(std::string path) { paths_.insert(std::move(path)); }

  // Gives the drives where all that is there is now durable. The others go offline.
  DriveMask flush(DriveSet& drives, DriveMask which) const;

 private:
  // Children before their parents.
  std::set<std::string, std::greater<>> paths_;
};

}  // namespace xlfs
