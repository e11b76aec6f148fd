#include "peersync/admin/server_routes.h"

#include <algorithm>
#include <array>

#include "peersync/group/documents.h"
#include "peersync/protocol/api_error.h"
#include "peersync/protocol/json.h"

namespace xlfs {
namespace {

Json describe_drive(const DriveStatus& drive, const SetStatus& set) {
  using State = DriveStatus::State;
  return {{"endpoint", drive.path},
          {"path", drive.path},
          {"state", minio_drive_state(drive)},
          {"healing", drive.state == State::kHealing},
          {"totalspace", drive.total_bytes},
          {"usedspace", drive.total_bytes - std::min(drive.total_bytes, drive.free_bytes)},
          {"availspace", drive.free_bytes},
          {"pool_index", set.pool_index},
          {"set_index", set.index},
          {"disk_index", drive.position}};
}

Result<http::Response> server_info(LocalStore& store, const Call& call,
                                   std::chrono::seconds uptime) {
  const std::optional<Usage> usage = store.usage().usage();
  const StoreStatus status = store.status();
  Json drives = Json::array();
  size_t online = 0;
  for (const DriveStatus& drive : status.drives) {
    drives.push_back(describe_drive(drive, status.sets[drive.set]));
    online += drives.back()["state"] == "ok" ? 1 : 0;
  }
  std::vector<size_t> pool_numbers;
  std::vector<int> sets;
  std::vector<int> drives_per_set;
  for (const SetStatus& set : status.sets) {
    if (set.index != 0) continue;
    pool_numbers.push_back(pool_numbers.size() + 1);
    sets.push_back(status.pools[set.pool - 1].sets);
    drives_per_set.push_back(set.read_quorum + set.parity);
  }
  std::vector<BucketInfo> buckets = XLFS_TRY(store.buckets());
  std::erase_if(buckets, [](const BucketInfo& bucket) { return bucket.is_removed; });
  uint64_t used_bytes = 0;
  for (const BucketInfo& bucket : buckets) used_bytes += store.used_bytes(bucket.name);
  const std::string host(call.header("host"));
  const Json server = {{"state", "online"},
                       {"endpoint", host},
                       {"uptime", uptime.count()},
                       {"version", "xlfs"},
                       {"network", {{host, "online"}}},
                       {"drives", drives},
                       {"poolNumber", 1},
                       {"poolNumbers", pool_numbers}};
  const Json backend = {{"backendType", "Erasure"},
                        {"onlineDisks", online},
                        {"offlineDisks", drives.size() - online},
                        {"standardSCParity", status.parity},
                        {"totalSets", sets},
                        {"totalDrivesPerSet", drives_per_set}};
  const Json counted = usage ? Json{{"count", usage->total().objects}}
                             : Json{{"count", 0}, {"error", "not counted yet"}};
  return json_response(dump_json({{"mode", "online"},
                                  {"deploymentID", store.deployment_id().str()},
                                  {"buckets", {{"count", buckets.size()}}},
                                  {"objects", counted},
                                  {"usage", {{"size", used_bytes}}},
                                  {"backend", backend},
                                  {"servers", Json::array({server})}}));
}

// `mc admin heal` without a bucket. mc takes the progress from the space that a drive uses.
Result<http::Response> healing_status(LocalStore& store) {
  const StoreStatus status = store.status();
  Json sets = Json::array();
  for (const SetStatus& set : status.sets)
    sets.push_back({{"pool_index", set.pool_index}, {"set_index", set.index}});
  Json healing = Json::array();
  for (const DriveStatus& drive : status.drives) {
    Json described = describe_drive(drive, status.sets[drive.set]);
    if (drive.state == DriveStatus::State::kHealing) {
      described["heal_info"] = {{"endpoint", drive.path}, {"path", drive.path}};
      healing.push_back(drive.path);
    }
    sets[drive.set]["disks"].push_back(std::move(described));
  }
  return json_response(dump_json(
      {{"HealDisks", healing}, {"sets", sets}, {"sc_parity", {{"STANDARD", status.parity}}}}));
}

Result<http::Response> list_routes(const Gateway& gateway) {
  constexpr std::array kTargets = {"path", "prefix", "service", "bucket", "object"};
  Json routes = Json::array();
  for (const Route& route : gateway.routes()) {
    routes.push_back({{"method", route.method},
                      {"target", kTargets.at(static_cast<size_t>(route.target))},
                      {"selector", route.selector},
                      {"action", route.action}});
  }
  return json_response(dump_json({{"routes", routes}}));
}

}  // namespace

std::string_view minio_drive_state(const DriveStatus& drive) {
  if (drive.state == DriveStatus::State::kOffline) return "offline";
  return drive.state == DriveStatus::State::kUnformatted ? "unformatted" : "ok";
}

void add_server_routes(Gateway& gateway, LocalStore& store) {
  gateway.add({.method = "GET",
               .selector = "/minio/xlfs/admin/v1/routes",
               .action = actions::kServerInfo,
               .handler = [&gateway](Call&) { return list_routes(gateway); }});
  gateway.add({.method = "POST",
               .selector = concat(kAdminPrefix, "background-heal/status"),
               .action = "admin:Heal",
               .handler = [&store](Call&) { return healing_status(store); }});
  const auto started = steady_now();
  gateway.add({.method = "GET",
               .selector = concat(kAdminPrefix, "info"),
               .action = actions::kServerInfo,
               .handler = [&store, started](Call& call) {
                 const auto uptime =
                     std::chrono::ceil<std::chrono::seconds>(steady_now() - started);
                 return server_info(store, call, uptime);
               }});
}

}  // namespace xlfs
