#pragma once

#include "fusefs/cli/site_config.h"

namespace xlfs {

// Runs a site until it is unmounted or gets SIGTERM or SIGINT. With `detach` a child process does
// that, and this one returns as soon as the site is usable. Call it before any thread is started.
Result<void> run_site(const SiteConfig& config, bool detach);

}  // namespace xlfs
