#pragma once

#include <atomic>

#include "engine/scan/scanner.h"
#include "engine/scan/usage.h"
#include "fusefs/cli/site_config.h"
#include "fusefs/history/history.h"
#include "fusefs/posix/volume.h"
#include "peersync/service.h"

namespace xlfs {

struct SiteParts {
  const SiteConfig& config;
  const Clock& clock;
  LocalStore& store;
  InodeIndex& inodes;
  Volume& volume;
  Service& service;
  Scanner& scanner;
  UsageVisitor& usage;
};

// The daemon's side of the commands; xlfs(1) lists the routes. Thread-safe.
class AdminRoutes {
 public:
  // Adds the routes to the service, which must be stopped before this dies.
  explicit AdminRoutes(const SiteParts& parts);

  // Once the mount has ended another may get its device number, and with it calls that are not
  // meant for this site.
  void refuse_further_calls() { stopping_ = true; }

 private:
  using Reply = Result<http::Response>;

  Reply status(const http::Request& request, std::string_view body);
  Reply sync(const http::Request& request, std::string_view body);
  Reply add_peer(const http::Request& request, std::string_view body);
  Reply versions(const http::Request& request, std::string_view body);
  Reply restore(const http::Request& request, std::string_view body);
  Reply purge(const http::Request& request, std::string_view body);
  Reply heal(const http::Request& request, std::string_view body);

  Result<void> cut(const http::Request& request,
                   std::optional<std::chrono::steady_clock::time_point> deadline);
  Result<KeyScope> locate(const http::Request& request);
  Result<void> check_writable() const;

  const SiteParts parts_;
  History history_;
  std::atomic<bool> stopping_ = false;
  // What the last heal, and the last deep one, could not save.
  std::atomic<uint64_t> lost_in_heal_ = 0;
  std::atomic<uint64_t> lost_in_deep_heal_ = 0;
};

}  // namespace xlfs
