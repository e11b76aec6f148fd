#pragma once

#include "peersync/gateway/gateway.h"
#include "peersync/group/identity_sender.h"
#include "peersync/group/remote_site.h"

namespace xlfs {

// Adds the routes for `mc admin replicate`, and those that peers call for all but objects.
void add_site_routes(Gateway& gateway, const SiteContext& site, IdentitySender& identities);

}  // namespace xlfs
