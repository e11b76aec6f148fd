#pragma once

#include "fusefs/daemon/launch.h"

namespace xlfs {

struct KeeperOptions {
  DaemonRequest request;
  // What a restart runs, and its variables as NAME=VALUE.
  std::string program;
  std::vector<std::string> environment;
  bool is_detached = false;
  // Called once, when the source is first usable, with one warning on each line.
  std::function<void(const std::string& warnings)> on_ready;
};

// The keeper holds the mount, the sockets and the kept memory, and sees to it that some process
// serves them. It is the process that systemd watches, and it touches no drive. `starter` leads to
// the first starter. Gives the outcome of the last flush, or the reason why nothing could serve.
Result<void> run_keeper(KeeperOptions options, Channel starter);

}  // namespace xlfs
