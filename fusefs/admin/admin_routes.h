#pragma once

#include <atomic>

#include "fusefs/admin/admin_call.h"
#include "fusefs/admin/drills.h"

namespace xlfs {

// The daemon's side of the commands; xlfs(1) lists the routes. Thread-safe.
//
// Each route is a function that takes the site's parts and an HTTP request. The Service serves the
// routes on the control socket and on the port, and checks the caller's rights. A reply is one JSON
// document with a format version or, for a long call, a ProgressStream of JSON lines. A parameter
// that a route does not know is refused, so an older daemon never ignores a flag of a newer
// command. A mount of a URL has RemoteRoutes instead.
class AdminRoutes {
 public:
  // Adds the routes to the service, which must be stopped before this dies.
  explicit AdminRoutes(const SiteParts& parts);

  // Call this before the mount ends. Another mount may then get its device number, and calls meant
  // for that mount could reach this site.
  void refuse_further_calls() { stopping_ = true; }

 private:
  const SiteParts parts_;
  Drills drills_;
  std::atomic<bool> stopping_ = false;
};

}  // namespace xlfs
