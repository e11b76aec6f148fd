#pragma once

#include "catalog/warehouse/warehouse.h"

namespace xlfs {
class Gateway;
}

// The admin routes for tables, and the JSON that they answer in.
namespace xlfs::catalog {

class Failover;
class ReplicaPoller;
class Warehouses;

constexpr std::string_view kAdminPrefix = "/minio/admin/v4/tables/";

const char* name_of(Role role);

// The references must outlive every request.
void add_admin_routes(Gateway& gateway, Context& context, Warehouses& warehouses,
                      ReplicaPoller& poller, Failover& failover);

}  // namespace xlfs::catalog
