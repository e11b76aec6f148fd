#pragma once

#include "fusefs/admin/admin_call.h"

namespace xlfs::snapshot_routes {

// The routes of `xlfs snapshot`. xlfs(1) describes them.
AdminReply list(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply create(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply lock(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply remove(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply dismiss_burst(const SiteParts& parts, const http::Request& request,
                         std::string_view body);

// The snapshots, oldest first, without their sizes.
Json describe_all(const SiteParts& parts);

}  // namespace xlfs::snapshot_routes
