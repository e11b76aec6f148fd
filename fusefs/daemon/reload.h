#pragma once

#include "fusefs/daemon/running_source.h"

namespace xlfs {

// Reads the config file again, applies the settings that can change while the daemon runs, and logs
// what it did. Gives a line about what it could not apply, or "" if the whole file is in force.
// `running.given` is kept up to date.
std::string reload_config(DaemonRequest request, SiteConfig& running, RunningSource& source,
                          const Logger& logger);

}  // namespace xlfs
