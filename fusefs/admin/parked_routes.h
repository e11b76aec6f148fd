#pragma once

#include "fusefs/admin/admin_call.h"

// The daemon's side of `xlfs parked`.
namespace xlfs::parked_routes {

AdminReply list(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply retry(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply discard(const SiteParts& parts, const http::Request& request, std::string_view body);

}  // namespace xlfs::parked_routes
