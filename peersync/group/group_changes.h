#pragma once

#include "peersync/group/remote_site.h"

// Changes to the group that are led by this site. They work while other sites are down, and reach
// those sites when they return.
namespace xlfs {

Result<void> edit_site(const SiteContext& site, const Uuid& id, PeerEdit edit);
// Gives the names of the sites that could not be told yet.
Result<std::vector<std::string>> remove_sites(const SiteContext& site, Departure departure);
Result<ResyncStatus> resync_site(const SiteContext& site, const Uuid& id);

// Tries each notice once. Gives the names of the sites that could not be told.
std::vector<std::string> deliver_notices(const SiteContext& site);

}  // namespace xlfs
