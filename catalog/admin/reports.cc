#include "catalog/admin/reports.h"

#include "catalog/admin/job.h"
#include "catalog/json/shape.h"
#include "engine/base/time_format.h"

namespace xlfs::catalog {
namespace {

using State = JobStatus::State;

constexpr int kJsonFormat = 1;
constexpr size_t kUsualLimit = 1000;
constexpr std::string_view kInfo = "admin:TablesReplicationInfo";
constexpr std::string_view kStartFailover = "admin:TablesReplicationStartFailover";
constexpr std::string_view kCatalogAdmin = "admin:TablesReplicationCatalogAdmin";

// Gives the state's name for a rebuild, and its name for the other jobs.
std::pair<const char*, const char*> names_of(State state) {
  switch (state) {
    case State::kNone:
      return {"", "idle"};
    case State::kRunning:
      return {"InProgress", "running"};
    case State::kRetrying:
      return {"FailureRetry", "running"};
    case State::kFailed:
      return {"Failed", "failed"};
    case State::kCompleted:
      return {"Completed", "completed"};
  }
  return {"", ""};
}

Json describe_job(const JobStatus& status) {
  Json job = {{"status", names_of(status.state).second}, {"error", status.error}};
  if (status.state != State::kNone) job["startedAt"] = format_rfc3339(status.started_at);
  if (status.finished_at) job["finishedAt"] = format_rfc3339(*status.finished_at);
  return job;
}

Json describe_table(const std::string& warehouse, const Lag& lag) {
  const Entry& latest = lag.latest;
  Json row = {{"key", concat(warehouse, '/', latest.uuid.str())},
              {"warehouse", warehouse},
              {"name", latest.name.str()},
              {"type", std::string(noun_of(latest.kind))},
              {"verifiedVersion", lag.verified_version},
              {"latestVersion", latest.version},
              {"versionsBehind", latest.version - lag.verified_version},
              {"latestLocation", concat("s3://", warehouse, '/', latest.metadata_key)},
              {"missingFiles", lag.finding.missing_count},
              {"missingFileNames", lag.finding.missing},
              {"retriedFiles", lag.retried_files},
              {"reason", lag.reason}};
  if (!lag.reason.empty()) row["discoveredAt"] = format_rfc3339(lag.discovered_at);
  return row;
}

// The rows' keys sort by warehouse and then by name, and also serve as the tokens of pages.
std::map<std::string, Lag> rows_of(const Warehouse& warehouse, const ReplicaReport& report) {
  std::map<Uuid, Lag> by_id;
  for (const Entry& entry : warehouse.pointers().all()) by_id[entry.id] = {entry, entry.version};
  for (const Lag& lag : report.lags) by_id[lag.latest.id] = lag;
  std::map<std::string, Lag> rows;
  for (auto& [id, lag] : by_id) {
    if (lag.latest.kind == Kind::kNamespace) continue;
    const std::string place = concat(warehouse.name(), ' ', lag.latest.name.str(), '\n', id.str());
    rows[place] = std::move(lag);
  }
  return rows;
}

Result<void> add_tables(Json& status, const Call& call, Warehouses& warehouses) {
  const std::string_view given = call.parameter("limit");
  const size_t limit = given.empty() ? kUsualLimit : parse_integer<uint32_t>(given).value_or(0);
  if (limit == 0) return invalid("limit must be a whole number of at least 1");
  auto after = from_hex(call.parameter("continuation-token"));
  if (!after) return invalid("continuation-token must be the one that the last page gave");

  Json tables = Json::array();
  uint64_t manifests_opened = 0;
  bool is_cut = false;
  for (const auto& warehouse : warehouses.all()) {
    // A warehouse that cannot be loaded says so among the warnings.
    static_cast<void>(warehouse->prepare());
    const ReplicaReport report = warehouse->report();
    manifests_opened += report.manifests_opened;
    if (is_cut) continue;
    for (const auto& [place, lag] : rows_of(*warehouse, report)) {
      if (place <= *after) continue;
      is_cut = tables.size() == limit;
      if (is_cut) break;
      tables.push_back(describe_table(warehouse->name(), lag));
      after = place;
    }
  }
  status["tables"] = std::move(tables);
  status["manifestsOpened"] = manifests_opened;
  if (is_cut) status["nextContinuationToken"] = to_hex(*after);
  return {};
}

void add_jobs(Json& status, const Failover& failover, Role role) {
  const JobStatus rebuild = failover.rebuild_status();
  const bool is_due = role == Role::kResyncing || role == Role::kRebuilding;
  status["rebuildState"] =
      is_due && (rebuild.state == State::kNone || rebuild.state == State::kCompleted)
          ? "Pending"
          : names_of(rebuild.state).first;
  status["rebuildAttempts"] = rebuild.attempts;
  status["rebuildLastError"] = rebuild.error;
  status["rebuildWarnings"] = rebuild.warnings;
  status["rebuildBackups"] = rebuild.backups;

  const JobStatus job = failover.failover_status();
  Json& described = status["failover"] = describe_job(job);
  described["warnings"] = job.warnings;
  described["leftBehind"] = Json::array();
  for (const LaggingTable& table : job.left_behind) {
    described["leftBehind"].push_back(describe_table(table.warehouse, table.lag));
  }
}

Json describe_backfill(JobStatus status) {
  Json job = describe_job(status);
  job["format_version"] = kJsonFormat;
  job["result"] = {{"warehouses", status.warehouses},
                   {"namespaces", status.restated[Kind::kNamespace]},
                   {"tables", status.restated[Kind::kTable]},
                   {"views", status.restated[Kind::kView]},
                   {"warnings", status.warnings}};
  return job;
}

}  // namespace

const char* name_of(Role role) {
  switch (role) {
    case Role::kPrimary:
      return "primary";
    case Role::kReplica:
      return "replica";
    case Role::kPromoting:
      return "failover";
    case Role::kResyncing:
      return "resync-open";
    case Role::kRebuilding:
      return "rebuilding";
  }
  return "";
}

void add_admin_routes(Gateway& gateway, Context& context, Warehouses& warehouses,
                      ReplicaPoller& poller, Failover& failover) {
  using Reply = Result<http::Response>;
  const auto add = [&gateway](const char* method, std::string_view path, std::string_view action,
                              std::function<Reply(Call&)> handler) {
    gateway.add({.method = method,
                 .selector = concat(kAdminPrefix, path),
                 .action = action,
                 .handler = std::move(handler),
                 .controls_standby = std::string_view(method) != "GET"});
  };
  const auto run = [&failover](Result<void> (Failover::*operation)(), int status) {
    return [&failover, operation, status](Call&) -> Reply {
      XLFS_TRY((failover.*operation)());
      return http::Response{.status = status};
    };
  };
  add("POST", "start-failover", kStartFailover, run(&Failover::start_failover, 200));
  add("POST", "resync-catalog/open", kCatalogAdmin, run(&Failover::open_resync, 204));
  add("POST", "resync-catalog/rebuild", kCatalogAdmin, run(&Failover::start_rebuild, 204));
  add("POST", "reset-catalog", kCatalogAdmin, run(&Failover::start_reset, 200));
  add("POST", "backfill", kCatalogAdmin, run(&Failover::start_backfill, 200));
  add("DELETE", "backfill", kCatalogAdmin, run(&Failover::cancel_backfill, 200));
  add("GET", "backfill", kInfo, [&failover](Call&) -> Reply {
    return json_response(dump_json(describe_backfill(failover.backfill_status())));
  });
  add("GET", "replication-status", kInfo, [&](Call& call) -> Reply {
    if (call.parameter("continuation-token").empty()) failover.survey_peers();
    Json status = {{"format_version", kJsonFormat}, {"cycles", poller.cycles()}};
    add_jobs(status, failover, context.role);
    status["status"] = name_of(context.role);
    status["consistency"] = context.settings().is_strict ? "strict" : "eventual";
    XLFS_TRY(add_tables(status, call, warehouses));
    status["warnings"] = failover.warnings();
    return json_response(dump_json(status));
  });
}

}  // namespace xlfs::catalog
