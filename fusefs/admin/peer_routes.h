#pragma once

#include "fusefs/admin/admin_call.h"
#include "peersync/replication/wire/owed.h"

// The daemon's side of `xlfs peer`, `owed`, `role` and `conflicts`.
namespace xlfs::peer_routes {

AdminReply add(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply set(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply remove(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply renew(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply resync(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply verify(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply owed(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply role(const SiteParts& parts, const http::Request& request, std::string_view body);
AdminReply resolve_conflicts(const SiteParts& parts, const http::Request& request,
                             std::string_view body);
AdminReply conflicts(const SiteParts& parts, const http::Request& request, std::string_view body);

// Describes a site that sends to this one. `xlfs status` uses it too.
Json describe(const InboundSource& source);

}  // namespace xlfs::peer_routes
