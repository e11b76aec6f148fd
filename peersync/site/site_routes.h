#pragma once

#include "peersync/api/gateway.h"
#include "peersync/site/join.h"

namespace xlfs {

// The health probes, and the routes of MinIO's admin API that site replication needs.
void add_site_routes(Gateway& gateway, const SiteContext& site);

}  // namespace xlfs
