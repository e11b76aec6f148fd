#pragma once

#include "fusefs/admin/site_parts.h"

namespace xlfs {

// Adds the routes for Prometheus to the site's service, which must not have started yet.
Result<void> serve_metrics(const SiteParts& parts);

}  // namespace xlfs
