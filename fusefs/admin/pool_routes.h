#pragma once

#include "fusefs/admin/admin_call.h"

namespace xlfs {

// The paths of the drives of all pools that are in use.
std::vector<std::string> drives_in_use(const StoreStatus& status);
// The member "pools" of a status or a report.
Json describe_pools(const StoreStatus& status);
// A line for each change of the pools that needs a person.
std::vector<std::string> pool_warnings(const StoreStatus& status);

}  // namespace xlfs

// The daemon's side of `xlfs pool`. The body of a POST is a JSON list of the drives' paths.
namespace xlfs::pool_routes {

AdminReply list(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply add(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply drain(const SiteParts& parts, const http::Request& request, std::string_view body);

}  // namespace xlfs::pool_routes
