#pragma once

#include "fusefs/admin/admin_call.h"

// The daemon's side of `xlfs pool`. The body of a POST is a JSON list of the drives' paths.
namespace xlfs::pool_routes {

AdminReply list(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply add(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply drain(const SiteParts& parts, const http::Request& request, std::string_view body);

}  // namespace xlfs::pool_routes
