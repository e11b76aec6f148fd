#pragma once

#include "fusefs/admin/json.h"
#include "fusefs/admin/progress_stream.h"
#include "fusefs/admin/site_parts.h"

// What the daemon's admin routes share.
namespace xlfs {

using AdminReply = Result<http::Response>;

// Anything but a plain yes or no is refused: a misspelt dry_run must not do the real thing.
Result<bool> flag(const http::Request& request, std::string_view name);
// When the parameter "timeout" runs out, if it is given.
Result<std::optional<SteadyTime>> deadline_of(const http::Request& request);

// The member "unsettled" of a status.
Json unsettled_fields(const VolumeStatus& volume);

// A document with these fields and the format's version.
http::Response reply_with(const Json& fields = Json::object());

// For what even a passive site decides for itself, such as how long it keeps its own past.
Result<void> check_not_read_only(const SiteParts& parts);
// Fails on a site that is passive or mounted read-only.
Result<void> check_writable(const SiteParts& parts);
// The parameter, which must be there.
Result<std::string> required(const http::Request& request, std::string_view name);

// What that parameter names, as a path below the root of the mount.
Result<KeyScope> locate(Volume& volume, const http::Request& request,
                        std::string_view parameter = "path");
std::string store_path_of(const KeyScope& place);
// A store path as it is below the root of the mount. A name that is not UTF-8 stays escaped.
std::string shown_path(const SiteConfig& config, std::string_view path);

// Stores all that the mount has taken so far, apart from what is parked.
Result<void> cut(const SiteParts& parts, const http::Request& request,
                 std::optional<SteadyTime> deadline = {});

}  // namespace xlfs
