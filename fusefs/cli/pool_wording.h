#pragma once

#include "fusefs/admin/json.h"

// Words for the pools, as a status, a report and `xlfs pool list` have them.

namespace xlfs {

size_t count_pools_in_use(const Json& pools);
// "Pool 2 is active, with 4 drives and parity 2"
std::string describe_pool(const Json& pool);
void print_pools(const Json& pools);

}  // namespace xlfs
