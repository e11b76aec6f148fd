#pragma once

#include "fusefs/admin/admin_call.h"

namespace xlfs {

// The JSON document of `xlfs report`. What has not been measured is null. It asks each xlfs peer
// that is online for its role, and reads no object.
Result<Json> dr_report(const SiteParts& parts, std::optional<std::chrono::milliseconds> target_rpo);

}  // namespace xlfs
