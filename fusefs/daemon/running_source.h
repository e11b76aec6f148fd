#pragma once

#include <functional>
#include <memory>

#include "fusefs/admin/activity.h"
#include "fusefs/config/site_config.h"
#include "fusefs/daemon/keeper_link.h"

namespace xlfs {

// What a daemon runs: a site on drives, or a mount of a remote store. Only probe() may be called
// from a second thread.
class RunningSource {
 public:
  virtual ~RunningSource() = default;

  // If a takeover fails, the process must exit without destroying the source, which would end the
  // mount.
  virtual Result<void> start() = 0;

  // A descriptor that becomes readable when someone has unmounted the source. -1 if it has no
  // mount.
  virtual int unmounted_fd() const = 0;
  // Warnings for whoever started the daemon, one line each.
  virtual std::vector<std::string> start_warnings() = 0;
  // Fails, or does not return, if only a restart would help. A store or a peer that is slow, full
  // or away is no such case. Called from the watchdog's thread, never during or after stop().
  virtual Result<void> probe() = 0;
  // Leaves the mount and the sockets to the next serving process. This one must then exit without
  // destroying the source. All of this only saves time and broken connections: exiting at any point
  // loses nothing. `on_pause` is called when calls begin to wait.
  virtual void hand_over(const std::function<void()>& on_pause) = 0;
  // Ends every part and flushes. Success means that the store holds everything. If that takes long,
  // `progress` is told now and then what is left, unless it is empty.
  using StopProgress = std::function<void(const std::string& status)>;
  virtual Result<void> stop(const StopProgress& progress) = 0;
};

// What a serving process gives its source. They outlive it.
struct ServerParts {
  KeeperLink& keeper;
  Activity& activity;
  const Logger& logger;
};

// Called once in each serving process, whose working directory is /.
using SourceMaker = std::function<std::unique_ptr<RunningSource>(const ServerParts&)>;

// How long a hand-over waits for the S3 requests in progress, and for the journal's compaction.
constexpr std::chrono::seconds kHandOverPatience(3);

}  // namespace xlfs
