#pragma once

#include "peersync/api/gateway.h"
#include "peersync/site/identity_courier.h"
#include "peersync/site/remote_site.h"

namespace xlfs {

// What `mc admin replicate` calls, and what peers call for all but objects.
void add_site_routes(Gateway& gateway, const SiteContext& site, IdentityCourier& identities);

}  // namespace xlfs
