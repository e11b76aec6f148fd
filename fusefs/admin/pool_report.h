#pragma once

#include "engine/store/local_store.h"
#include "fusefs/admin/json.h"

// What the status and the report say of the pools.
namespace xlfs {

// The paths of the drives of all pools that are in use.
std::vector<std::string> drives_in_use(const StoreStatus& status);
// The member "pools" of a status or a report.
Json describe_pools(const StoreStatus& status);
// A line for each change of the pools that needs a person.
std::vector<std::string> pool_warnings(const StoreStatus& status);

}  // namespace xlfs
