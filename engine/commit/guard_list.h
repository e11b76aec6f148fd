#pragma once

#include <mutex>
#include <shared_mutex>

#include "engine/api/write_guard.h"

namespace xlfs {

// A store's write guards. A write is admitted only if all of them admit it. Thread-safe.
class GuardList {
 public:
  void add(WriteGuard& guard) {
    const std::lock_guard lock(mutex_);
    guards_.push_back(&guard);
  }

  void remove(WriteGuard& guard) {
    const std::lock_guard lock(mutex_);
    std::erase(guards_, &guard);
  }

  Result<void> admit(const WriteIntent& intent) const {
    const std::shared_lock lock(mutex_);
    for (WriteGuard* guard : guards_) XLFS_TRY(guard->admit(intent));
    return {};
  }

 private:
  mutable std::shared_mutex mutex_;
  std::vector<WriteGuard*> guards_;
};

}  // namespace xlfs
