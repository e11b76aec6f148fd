#pragma once

#include "fusefs/admin/admin_call.h"

namespace xlfs::usage_routes {

// The routes of `xlfs usage` and `xlfs quota`. xlfs(1) describes them.
AdminReply usage(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply list_quotas(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply set_quota(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply remove_quota(const SiteParts& parts, const http::Request& request,
                        std::string_view body);

// One line for each bucket whose quotas cannot be read.
std::vector<std::string> warnings(const SiteParts& parts);

}  // namespace xlfs::usage_routes
