#pragma once

#include "engine/parts/staging.h"

namespace xlfs {

// Deletes what nothing needs from xlfs's own directories on the online drives: dead data, parts and
// directories that were never committed, and shared zeros with no other link.
class Sweep {
 public:
  // Notes what is garbage now.
  // A drain needs the copies of shared parts until it ends (see PartImporter).
  Sweep(DriveSet& drives, const Pins& pins, const Staging& staging, bool keeps_shared_copies);
  // Deletes what the constructor noted. In between, the drives must have been flushed with every
  // batch applied.
  void remove(DriveMask drives) const;

 private:
  bool is_garbage(const std::string& path) const;

  DriveSet& drives_;
  const Pins& pins_;
  const Staging& staging_;
  std::array<std::vector<std::string>, kMaxDrives> garbage_;
};

}  // namespace xlfs
