#pragma once

#include <string>
#include <vector>

#include "fusefs/admin/site_parts.h"

namespace xlfs {

// One line for each thing that is wrong with the drives.
std::vector<std::string> drive_problems(const StoreStatus& status);

// What its peers call the site. Empty if it has none.
std::string own_name(const SiteParts& parts);
// Through history= or a lifecycle rule.
bool old_versions_expire(const SiteParts& parts, std::string_view bucket);

// The JSON document of `xlfs status`.
std::string status_report(const SiteParts& parts);

}  // namespace xlfs
