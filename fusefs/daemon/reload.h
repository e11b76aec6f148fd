#pragma once

#include "fusefs/daemon/running_source.h"

namespace xlfs {

// Reads the config file again, and puts into force what can change while the daemon runs. It logs
// what it did. Gives a line about what it could not do, or "" if all of the file is in force.
// `running.given` is kept up to date.
std::string reload_config(DaemonRequest request, SiteConfig& running, RunningSource& source,
                          const Logger& logger);

}  // namespace xlfs
