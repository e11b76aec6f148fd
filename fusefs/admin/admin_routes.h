#pragma once

#include <atomic>

#include "fusefs/admin/admin_call.h"
#include "fusefs/history/history.h"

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
  AdminReply status(const http::Request& request, std::string_view body);
  AdminReply report(const http::Request& request, std::string_view body);
  AdminReply sync(const http::Request& request, std::string_view body);
  AdminReply versions(const http::Request& request, std::string_view body);
  AdminReply restore(const http::Request& request, std::string_view body);
  AdminReply purge(const http::Request& request, std::string_view body);
  AdminReply heal(const http::Request& request, std::string_view body);

  Result<RestoreReport> restore_version(const KeyScope& file, const VersionId& id);
  Result<KeyScope> locate(const http::Request& request);
  Result<void> check_writable() const;

  const SiteParts parts_;
  History history_;
  std::atomic<bool> stopping_ = false;
};

}  // namespace xlfs
