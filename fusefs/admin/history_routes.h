#pragma once

#include "fusefs/admin/admin_call.h"

namespace xlfs::history_routes {

// The routes that concern the past of a path. xlfs(1) describes them.
AdminReply versions(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply restore(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply purge(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply plan_purge(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply diff(const SiteParts& parts, const http::Request& request, std::string_view body);
// These two serve any user of the mount, for files that are that user's own.
AdminReply own_versions(const SiteParts& parts, const http::Request& request,
                        std::string_view body);
AdminReply own_restore(const SiteParts& parts, const http::Request& request, std::string_view body);

}  // namespace xlfs::history_routes
