#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/base/result.h"

namespace xlfs {

// One key, or with `is_prefix` every key that starts with `key`.
struct KeyScope {
  std::string bucket;
  std::string key;
  bool is_prefix = false;
};

// Destroying a lease lets the mount go on, then waits until the mount shows what was committed.
class Lease {
 public:
  virtual ~Lease() = default;
};

// Gets the mount's unsettled changes out of the way of S3, peers and lifecycle. Call it before
// taking any store lock. Thread-safe. This base class is the fence of a store with no mount.
class Fence {
 public:
  virtual ~Fence() = default;

  // For readers: returns when the store has the changes made in `scope` so far, apart from new
  // files that were never fsynced, and have not been closed since they were last written.
  virtual Result<void> settle(const KeyScope& /*scope*/) { return {}; }

  // For writers: settles all of `scopes`, and keeps the mount from changing them. Hold one lease
  // at a time, and only around a commit. Leases do not exclude each other. Not needed for changes
  // that leave the current version in place.
  virtual Result<std::unique_ptr<Lease>> lease(std::vector<KeyScope> /*scopes*/) {
    return std::make_unique<Lease>();
  }
};

}  // namespace xlfs
