#pragma once

#include "fusefs/config/site_config.h"

// A daemon runs one RunningSource: a Site on drives, or a mount of a remote store. It first makes
// every check that it can in the caller's process and working directory (launch.h), so that
// mistakes are reported there. It then is three processes, each the parent of the next:
//
// - The *keeper* (keeper.h) holds the mount and the sockets, and lasts as long as the daemon.
// - The *starter* (starter.h) holds the program and config that were last read.
// - The *serving process* (server.h) does all the work, and is the only one with threads.
//
// When the serving process ends unasked, the keeper has the starter fork another, which takes over.
// A restart replaces the starter too. A stop settles all changes, and its outcome reaches whoever
// waits in `xlfs umount`.
namespace xlfs {

// Runs a source until it is unmounted or gets SIGTERM or SIGINT. With `detach` a child process does
// that, and this one returns as soon as the source is usable. Call it before any thread is started.
Result<void> run_daemon(const DaemonRequest& request, bool detach);

// Makes those checks of a start that pass whether or not the daemon is already running.
Result<void> check_daemon(const DaemonRequest& request);

}  // namespace xlfs
