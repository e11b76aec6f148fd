#pragma once

#include "catalog/warehouse/warehouses.h"
#include "peersync/gateway/gateway.h"

namespace xlfs::catalog {

constexpr std::string_view kRestPrefix = "/_iceberg/";

// Waits for the peers that a write to a bucket waits for.
using Confirm = std::function<Result<void>(BatchId, std::string_view bucket, const Call&)>;

// The Iceberg REST catalog. The warehouses must outlive every request.
void add_rest_routes(Gateway& gateway, Warehouses& warehouses, Confirm confirm);

}  // namespace xlfs::catalog
