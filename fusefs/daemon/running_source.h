#pragma once

#include <functional>
#include <memory>

#include "fusefs/config/site_config.h"

namespace xlfs {

// What a daemon runs: a site on drives, or a mount of a remote store. Only probe() may be called
// from a second thread.
class RunningSource {
 public:
  virtual ~RunningSource() = default;

  // A descriptor that becomes readable when someone has unmounted the source. -1 if it has no
  // mount.
  virtual int unmounted_fd() const = 0;
  // Warnings for whoever started the daemon, one line each.
  virtual std::vector<std::string> start_warnings() = 0;
  // Fails, or does not return, if only a restart would help. A store or a peer that is slow, full
  // or away is no such case. Called from the watchdog's thread, never during or after stop().
  virtual Result<void> probe() = 0;
  // Applies a change to the config file's `key`. Gives false if that takes a restart.
  virtual bool reload(std::string_view key, const SiteConfig& changed) = 0;
  // Ends every part and flushes. Success means that the store holds everything. If that takes long,
  // `progress` is told now and then what is left, unless it is empty.
  using StopProgress = std::function<void(const std::string& status)>;
  virtual Result<void> stop(const StopProgress& progress) = 0;
};

// Called once, in the daemon, whose working directory is /. The logger outlives what it starts.
using SourceStarter = std::function<Result<std::unique_ptr<RunningSource>>(const Logger&)>;

}  // namespace xlfs
