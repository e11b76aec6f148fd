#pragma once

#include "fusefs/admin/admin_call.h"

namespace xlfs {

// The DR report, which is the JSON document of `xlfs report`. What has not been measured is null.
// Making it reads no object.
Result<Json> dr_report(const SiteParts& parts, std::optional<std::chrono::milliseconds> target_rpo);

}  // namespace xlfs
