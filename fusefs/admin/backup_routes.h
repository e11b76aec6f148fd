#pragma once

#include "fusefs/admin/admin_call.h"

namespace xlfs::backup_routes {

// The routes of `xlfs backup`. xlfs(1) describes them.
AdminReply list(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply add(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply run(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply verify(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply remove(const SiteParts& parts, const http::Request& request, std::string_view body);

// The backups, without their keys.
Json describe_all(const SiteParts& parts);
Json describe(const backup::CheckReport& report);

}  // namespace xlfs::backup_routes
