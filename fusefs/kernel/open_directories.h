#pragma once

#include <mutex>
#include <unordered_map>

#include "fusefs/posix/lookup_calls.h"

namespace xlfs {

// The cursors of the open directories, by handle. They are in kept memory too, so that offsets hold
// across a restart. Thread-safe, but each cursor is for one thread at a time.
class OpenDirectories {
 public:
  explicit OpenDirectories(KeptMemory& memory);

  DirectoryCursor& cursor(uint64_t handle);
  // Call this before entries that the cursor gave go to the kernel.
  void keep(uint64_t handle);
  void close(uint64_t handle);

 private:
  struct Open {
    DirectoryCursor cursor;
    KeptBlock block;
    uint64_t kept_loads = 0;
  };
  Open& find(uint64_t handle);

  KeptMemory& memory_;
  std::mutex mutex_;
  std::unordered_map<uint64_t, Open> open_;
};

}  // namespace xlfs
