#pragma once

#include "catalog/warehouse/warehouse.h"
#include "peersync/gateway/route.h"

// What the catalog tells a client so that it can reach a table's files over S3.
namespace xlfs::catalog {

// The URL by which the caller reached this site, without a path.
std::string site_url(const http::Request& request);
// The client's properties that point it at this site. Without them it looks for the files at AWS.
Metadata storage_properties(const http::Request& request);

// Whether a reply that holds a table is to hold credentials for it too.
bool wants_credentials(const Call& call);

// The storage properties, with temporary credentials for the table's directories. They have only
// rights that the caller has, and never reach a file that another table may own.
Result<Metadata> vend_credentials(const Call& call, const Warehouse& warehouse, const Entry& table,
                                  bool may_write);

}  // namespace xlfs::catalog
