#pragma once

#include "fusefs/config/site_config.h"

// A daemon runs one RunningSource: a Site on drives, or a mount of a remote store. It first makes
// every check that it can in the caller's process and working directory (preflight.h), so that
// mistakes are reported there. No thread starts until after the fork. The daemon then starts the
// source, tells its parent or systemd, and waits for a signal or an unmount. SIGHUP reloads the
// config file. A stop settles all changes, and its outcome reaches whoever waits in `xlfs umount`.
namespace xlfs {

// Runs a source until it is unmounted or gets SIGTERM or SIGINT. With `detach` a child process does
// that, and this one returns as soon as the source is usable. Call it before any thread is started.
Result<void> run_daemon(const DaemonRequest& request, bool detach);

// Makes those checks of a start that pass whether or not the daemon is already running.
Result<void> check_daemon(const DaemonRequest& request);

}  // namespace xlfs
