#pragma once

#include "catalog/admin/job.h"
#include "catalog/admin/peer_sites.h"

namespace xlfs::catalog {

// Returns when this replica shows every namespace, table and view that the primary has, in at least
// the version in `target`. It retries for as long as it gets nearer, and reports that to `job`.
Result<void> cross_check(Warehouses& warehouses, const PeerSites& sites, const PeerStatus& primary,
                         const Catalogs& target, Job& job, const std::stop_token& stop);

}  // namespace xlfs::catalog
