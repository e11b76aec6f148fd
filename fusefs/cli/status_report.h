#pragma once

#include <string>
#include <vector>

#include "fusefs/cli/site_parts.h"

namespace xlfs {

// One line for each thing that is wrong with the drives.
std::vector<std::string> drive_problems(const StoreStatus& status);

// The JSON document of `xlfs status`.
std::string status_report(const SiteParts& parts, uint64_t versions_lost);

}  // namespace xlfs
