#pragma once

#include <atomic>

#include "fusefs/admin/admin_call.h"

namespace xlfs {

// The daemon's side of the commands; xlfs(1) lists the routes. Thread-safe.
class AdminRoutes {
 public:
  // Adds the routes to the service, which must be stopped before this dies.
  explicit AdminRoutes(const SiteParts& parts);

  // Once the mount has ended another may get its device number, and with it calls that are not
  // meant for this site.
  void refuse_further_calls() { stopping_ = true; }

 private:
  const SiteParts parts_;
  std::atomic<bool> stopping_ = false;
};

}  // namespace xlfs
