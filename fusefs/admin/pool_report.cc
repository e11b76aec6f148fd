#include "fusefs/admin/pool_report.h"

namespace xlfs {
namespace {

const char* name_of(PoolState state) {
  switch (state) {
    case PoolState::kJoining:
      return "joining";
    case PoolState::kActive:
      return "active";
    case PoolState::kDraining:
      return "draining";
    case PoolState::kEmptied:
      return "emptied";
    case PoolState::kDrained:
      break;
  }
  return "drained";
}

}  // namespace

std::vector<std::string> drives_in_use(const StoreStatus& status) {
  std::vector<std::string> paths;
  for (const DriveStatus& drive : status.drives) paths.push_back(drive.path);
  return paths;
}

Json describe_pools(const StoreStatus& status) {
  Json all = Json::array();
  for (const PoolStatus& pool : status.pools) {
    const bool is_in_use = pool.state != PoolState::kJoining && pool.state != PoolState::kDrained;
    const auto if_in_use = [is_in_use](auto value) { return is_in_use ? Json(value) : Json(); };
    all.push_back(
        {{"number", pool.number},
         {"state", name_of(pool.state)},
         {"drives", pool.drives},
         {"sets", pool.sets},
         {"parity", if_in_use(pool.parity)},
         {"total_bytes", if_in_use(pool.capacity.total_bytes)},
         {"free_bytes", if_in_use(pool.capacity.free_bytes)},
         {"keys_moved", pool.drain.keys_moved},
         {"bytes_moved", pool.drain.bytes_moved},
         {"obstacle", or_null(pool.state == PoolState::kDraining ? pool.drain.obstacle : "")}});
  }
  return all;
}

std::vector<std::string> pool_warnings(const StoreStatus& status) {
  std::vector<std::string> warnings;
  for (const PoolStatus& pool : status.pools) {
    if (pool.state == PoolState::kJoining || pool.state == PoolState::kEmptied) {
      warnings.push_back(concat("pool ", pool.number, " is ", name_of(pool.state),
                                ", which takes a restart; run `xlfs restart`"));
    } else if (pool.state == PoolState::kDraining && !pool.drain.obstacle.empty()) {
      warnings.push_back(
          concat("the drain of pool ", pool.number, " waits: ", pool.drain.obstacle));
    }
  }
  return warnings;
}

}  // namespace xlfs
