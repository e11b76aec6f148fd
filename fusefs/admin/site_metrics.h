#pragma once

#include "fusefs/admin/site_parts.h"

namespace xlfs {

// Has the site's service, which must not have started, answer Prometheus.
Result<void> serve_metrics(const SiteParts& parts);

}  // namespace xlfs
