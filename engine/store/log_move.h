#pragma once

#include "engine/roster/pools.h"

// All logs of a site are on one erasure set. They change sets only while the store is being opened.

namespace xlfs {

// Opens the pools. If the logs belong on another set than they are on, or a pool has been emptied,
// this first moves the logs and lets go of that pool. A move that fails changes nothing, and
// `problems` then gets the cause.
Result<std::unique_ptr<Pools>> open_pools_with_logs_in_place(
    const std::vector<std::shared_ptr<Drive>>& drives, const LocalStoreOptions& options,
    const Logger& logger, std::vector<std::string>& problems);

}  // namespace xlfs
