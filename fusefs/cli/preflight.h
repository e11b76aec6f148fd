#pragma once

#include "fusefs/cli/site_config.h"
#include "peersync/service.h"

namespace xlfs {

// Makes every check that needs no open drive, reads the credentials and binds the port. It writes
// nothing and starts no thread.
Result<ServiceOptions> preflight(const SiteConfig& config);

// Whether an xlfs mount is at `mountpoint` although its daemon has died.
bool is_stale_mount(const std::string& mountpoint);

}  // namespace xlfs
