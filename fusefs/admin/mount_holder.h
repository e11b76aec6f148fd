#pragma once

#include <memory>
#include <mutex>

#include "fusefs/kernel/mount.h"

namespace xlfs {

using FuseLatencies = std::vector<std::pair<std::string_view, LatencyCounts>>;

// Holds a daemon's mount, if it has one, so that the admin routes can ask about it even as it ends.
class MountHolder {
 public:
  void hold(std::unique_ptr<Mount> mount) {
    std::unique_lock lock(mutex_);
    std::swap(mount, mount_);
    // Ending a mount waits for its calls, so the old one is destroyed without the lock.
    lock.unlock();
  }
  void end() { hold(nullptr); }
  // Null if there is no mount. It must not be used while hold() or end() runs.
  Mount* get() const { return mount_.get(); }

  // These are as Mount's, or empty if there is no mount. Any thread may call them at any time.
  FuseLatencies latencies() const {
    const std::lock_guard lock(mutex_);
    return mount_ ? mount_->latencies() : FuseLatencies();
  }
  std::vector<Act> calls_slower_than(std::chrono::nanoseconds time) const {
    const std::lock_guard lock(mutex_);
    return mount_ ? mount_->calls_slower_than(time) : std::vector<Act>();
  }

 private:
  mutable std::mutex mutex_;
  std::unique_ptr<Mount> mount_;
};

}  // namespace xlfs
