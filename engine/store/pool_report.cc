#include "engine/store/pool_report.h"

#include "engine/base/duration.h"

namespace xlfs {
namespace {

std::string describe_heal(const HealEstimate& heal) {
  if (heal.is_catching_up) return "it has missed changes, and is catching up";
  return concat(
      "it is being rebuilt",
      heal.fraction_done ? concat(", ", static_cast<int>(*heal.fraction_done * 100), "% done") : "",
      heal.time_left ? concat(", about ", format_duration(*heal.time_left), " left") : "");
}

DriveStatus status_of(Roster& set, int position, const SpaceMeter& meter, Upkeep& upkeep) {
  const DriveSet& drives = set.drives();
  DriveStatus status{drives.drive(position).name()};
  if (!drives.online().has(position)) {
    status.state = set.is_unformatted(position) ? DriveStatus::State::kUnformatted
                                                : DriveStatus::State::kOffline;
    status.reason = drives.reason(position);
  } else if (!drives.current().has(position)) {
    status.state = DriveStatus::State::kHealing;
    status.heal = upkeep.estimate(set.id(), position);
    status.reason = describe_heal(status.heal);
  }
  const DriveFaults faults = drives.health(position).faults();
  status.io_errors = faults.io_errors;
  status.bad_checksums = faults.bad_checksums;
  if (faults.last_at != Timestamp()) status.last_fault_at = faults.last_at;
  status.is_slow = drives.slow().has(position);
  if (drives.reachable().has(position)) {
    const DriveSpace space = meter.space_of(position);
    status.total_bytes = space.total_bytes;
    status.free_bytes = space.free_bytes;
  }
  return status;
}

}  // namespace

StoreStatus describe_pools(const Pools& pools, const PoolStaging& staging, Upkeep& upkeep,
                           PoolDrain& drain) {
  StoreStatus status;
  const PoolRecord record = pools.record();
  for (const PoolRecord::Pool& pool : record.pools) {
    status.pools.push_back({static_cast<int>(status.pools.size()) + 1, pool.state, pool.paths(),
                            static_cast<int>(pool.sets.size())});
  }
  std::map<uint64_t, int> domains;
  for (int pool_index = 0; const Pools::Pool& pool : pools.pools()) {
    PoolStatus& listed = status.pools.at(pool.index);
    listed.parity = pool.sets.front()->drives().parity();
    listed.capacity = staging.capacity_of(pool);
    listed.drain = drain.progress_of(pool);
    status.follows_parity_option = status.follows_parity_option || !record.pools[pool.index].parity;
    for (int index = 0; Roster * set : pool.sets) {
      const DriveSet& drives = set->drives();
      const SpaceMeter& meter = staging.of(set->id()).space;
      for (const int position : drives.all()) {
        DriveStatus& drive = status.drives.emplace_back(status_of(*set, position, meter, upkeep));
        drive.set = status.sets.size();
        drive.position = position;
        if (!drives.reachable().has(position)) continue;
        drive.failure_domain =
            domains.emplace(meter.space_of(position).file_system, domains.size() + 1).first->second;
      }
      status.sets.push_back({pool_index, index++, listed.number, drives.parity(),
                             drives.data_shards(), drives.write_quorum()});
    }
    ++pool_index;
  }
  const SetStatus& weakest = *std::ranges::min_element(status.sets, {}, &SetStatus::parity);
  status.parity = weakest.parity;
  status.read_quorum = weakest.read_quorum;
  status.write_quorum = weakest.write_quorum;
  return status;
}

}  // namespace xlfs
