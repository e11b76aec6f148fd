#pragma once

#include "fusefs/admin/activity.h"
#include "fusefs/admin/keeper_record.h"
#include "fusefs/admin/site_parts.h"
#include "fusefs/cache/disk_cache.h"
#include "fusefs/config/site_config.h"
#include "fusefs/posix/volume.h"
#include "peersync/remote/remote_store.h"

namespace xlfs {

// The parts of a mount of a remote store.
struct RemoteParts {
  const SiteConfig& config;
  const Clock& clock;
  const remote::StateDirectory& state;
  DiskCache& cache;
  remote::RemoteStore& store;
  Volume& volume;
  const MountHolder& mount;
  Activity& activity;
  const KeeperRecord& keeper;
};

// Answers the commands on the control socket of a mount of a URL. Thread-safe.
class RemoteRoutes {
 public:
  explicit RemoteRoutes(const RemoteParts& parts) : parts_(parts) {}

  http::Response handle(const http::Request& request);
  // For anybody who can reach the metrics' port. They name no file.
  http::Response serve_metrics(const http::Request& request);
  // Also breaks off the calls in progress.
  void refuse_further_calls() { stopping_ = true; }

 private:
  Result<http::Response> dispatch(const http::Request& request);
  Result<http::Response> status();
  Result<http::Response> sync(const http::Request& request);
  http::Response conflicts(const http::Request& request);
  // These are defined in remote_history_routes.cc.
  Result<http::Response> versions(const http::Request& request);
  Result<http::Response> restore(const http::Request& request);
  Result<http::Response> diff(const http::Request& request);
  // As Volume::sync, but it ends when the caller or the mount does.
  Result<void> store_all(const http::Request& request, std::optional<SteadyTime> deadline = {});

  const RemoteParts parts_;
  std::atomic<bool> stopping_ = false;
};

}  // namespace xlfs
