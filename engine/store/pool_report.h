#pragma once

#include "engine/drain/pool_drain.h"
#include "engine/heal/upkeep.h"
#include "engine/store/store_status.h"

namespace xlfs {

// What a StoreStatus says of the pools, the sets and the drives. Does no I/O.
StoreStatus describe_pools(const Pools& pools, const PoolStaging& staging, Upkeep& upkeep,
                           PoolDrain& drain);

}  // namespace xlfs
