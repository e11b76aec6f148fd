#pragma once

#include "catalog/warehouse/warehouse.h"

// The steps that turn an old primary's warehouse into a replica's. They need a role that takes
// inbound replication, and can be repeated.
namespace xlfs::catalog {

// Makes nothing that was written here owed to a peer. Unsent files stay, and unsent deletes are
// undone, since the new primary's tables may still name those files.
Result<void> cancel_backlog(const Warehouse& warehouse);

// Writes the pointers as JSON to a file in the warehouse that stays on this site. Gives its URI.
Result<std::string> back_up(Warehouse& warehouse);

// Gives up this site's epochs that would outrank the primary's or, if the primary has no such
// warehouse, the warehouse itself. All files stay.
Result<void> yield_to(const Warehouse& warehouse, const ReplicaProgress* primary);

}  // namespace xlfs::catalog
