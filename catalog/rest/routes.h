#pragma once

#include "catalog/warehouse/warehouses.h"
#include "peersync/gateway/gateway.h"

// The Iceberg REST catalog. One route takes every request below kRestPrefix, and matches its path
// against a table of endpoints. A handler only translates between JSON and Catalog or Warehouses,
// and the caller's permissions are checked before anything is revealed. After a change the reply
// waits for the sync and strict peers. If one does not confirm, the reply says that the commit's
// state is unknown, never that it failed.
namespace xlfs::catalog {

constexpr std::string_view kRestPrefix = "/_iceberg/";

// Waits for the sync and strict peers to hold a batch.
using Confirm = std::function<Result<void>(BatchId, std::string_view bucket, const Call&)>;

// The warehouses must outlive every request.
void add_rest_routes(Gateway& gateway, Warehouses& warehouses, Confirm confirm);

}  // namespace xlfs::catalog
