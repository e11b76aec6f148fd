#pragma once

#include "fusefs/config/site_config.h"

namespace xlfs {

// Runs a source until it is unmounted or gets SIGTERM or SIGINT. With `detach` a child process does
// that, and this one returns as soon as the source is usable. Call it before any thread is started.
Result<void> run_daemon(const DaemonRequest& request, bool detach);

// Makes the checks of a start that hold whether or not the daemon is running already.
Result<void> check_daemon(const DaemonRequest& request);

}  // namespace xlfs
