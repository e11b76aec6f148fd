#pragma once

#include <string>
#include <vector>

#include "fusefs/admin/site_parts.h"

namespace xlfs {

// One line for each thing that is wrong with the drives.
std::vector<std::string> drive_problems(const StoreStatus& status);

// The name that the site's peers know it by. Empty if it has no peer.
std::string own_name(const SiteParts& parts);
// Whether history= or a lifecycle rule removes the bucket's old versions.
bool old_versions_expire(const SiteParts& parts, std::string_view bucket);

// The JSON document of `xlfs status`.
std::string status_report(const SiteParts& parts);

}  // namespace xlfs
