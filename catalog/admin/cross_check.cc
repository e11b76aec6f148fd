#include "catalog/admin/cross_check.h"

#include "engine/base/sleep.h"

namespace xlfs::catalog {
namespace {

constexpr int kMaxFruitlessAttempts = 60;
constexpr auto kBetweenAttempts = 1s;

struct Differences {
  // Entries and files that are still to come.
  uint64_t distance = 0;
  std::string first;
  // Tables that waiting cannot help.
  std::vector<std::string> faults;

  void add(uint64_t count, const std::string& what) {
    distance += count;
    if (first.empty()) first = what;
  }
};

std::map<Uuid, uint64_t> versions_in(std::span<const Entry> entries) {
  std::map<Uuid, uint64_t> versions;
  for (const Entry& entry : entries) versions[entry.id] = entry.version;
  return versions;
}

// Adds to `differences`, and gives the keys that this replica lacks.
std::vector<std::string> compare(const Warehouse& warehouse, const ReplicaProgress& target,
                                 const ReplicaProgress& present, Differences& differences) {
  auto shown = versions_in(warehouse.pointers().all());
  const auto alive = versions_in(present.entries);
  std::map<Uuid, Lag> lags;
  for (Lag& lag : warehouse.report().lags) lags[lag.latest.id] = std::move(lag);
  std::vector<std::string> lacking;
  for (const Entry& entry : target.entries) {
    if (!alive.contains(entry.id) || shown[entry.id] >= entry.version) continue;
    const std::string what = concat(warehouse.name(), '/', entry.name.str());
    const auto lag = lags.find(entry.id);
    if (lag == lags.end()) {
      differences.add(1, concat("the record of ", what, " has not arrived"));
      lacking.push_back(warehouse.record_store().key_of({target.epoch, entry.sequence}));
    } else if (const Finding& finding = lag->second.finding; !finding.fault.empty()) {
      differences.faults.push_back(concat(what, " is held back: ", finding.fault));
    } else {
      differences.add(1 + finding.missing_count, concat(what, " is ", lag->second.reason));
      lacking.insert(lacking.end(), finding.missing.begin(), finding.missing.end());
    }
  }
  return lacking;
}

Result<Differences> look(Warehouses& warehouses, const PeerSites& sites, const PeerStatus& primary,
                         const Catalogs& target) {
  Differences differences;
  for (const auto& [name, present] : XLFS_TRY(sites.catalogs_of(primary))) {
    const auto wanted = target.find(name);
    if (wanted == target.end()) continue;
    const auto warehouse = warehouses.find(name);
    if (!warehouse || warehouse->mark().uuid != present.warehouse) {
      differences.add(1 + present.entries.size(),
                      concat("the warehouse ", name, " has not arrived"));
      continue;
    }
    XLFS_TRY(warehouse->follow());
    if (warehouse->report().epoch != present.epoch) {
      differences.add(1 + present.entries.size(),
                      concat("the catalog of ", name, " has not arrived"));
      continue;
    }
    const auto lacking = compare(*warehouse, wanted->second, present, differences);
    XLFS_TRY(sites.ask_to_resend(primary, name, lacking));
  }
  return differences;
}

}  // namespace

Result<void> cross_check(Warehouses& warehouses, const PeerSites& sites, const PeerStatus& primary,
                         const Catalogs& target, Job& job, const std::stop_token& stop) {
  uint64_t nearest = UINT64_MAX;
  for (int fruitless = 0; !stop.stop_requested(); ++fruitless) {
    job.update([](JobStatus& status) { ++status.attempts; });
    const Differences differences = XLFS_TRY(look(warehouses, sites, primary, target));
    if (differences.distance == 0) {
      for (const std::string& fault : differences.faults) job.warn(fault);
      return {};
    }
    if (differences.distance < nearest) fruitless = 0;
    nearest = std::min(nearest, differences.distance);
    if (fruitless == kMaxFruitlessAttempts) {
      return Error(ErrorCode::kTimedOut, differences.first, "; run `xlfs peer resync` on ",
                   primary.name, ", and then this again");
    }
    job.update([&](JobStatus& status) {
      status.state = JobStatus::State::kRetrying;
      status.error = differences.first;
    });
    sleep_unless_stopped(stop, kBetweenAttempts);
  }
  return Error(ErrorCode::kUnavailable, "it was interrupted; run it again");
}

}  // namespace xlfs::catalog
