// The commands of commands.h that concern Iceberg tables.

#include <thread>

#include "catalog/admin/reports.h"
#include "catalog/rest/routes.h"
#include "fusefs/cli/site_client.h"
#include "fusefs/config/quantities.h"
#include "fusefs/host/terminal.h"

namespace xlfs {
namespace {

constexpr auto kPollInterval = 200ms;

std::string admin_path(std::string_view route) {
  return concat(catalog::kAdminPrefix, route);
}

std::string shown(const Json& object, const char* name) {
  const Json& value = object.at(name);
  return value.is_string() ? value.get<std::string>() : value.dump();
}

void print_each(std::string_view label, const Json& lines) {
  for (const Json& line : lines) print_line(concat(label, line.get<std::string>()));
}

void print_tables(const Json& tables, bool with_location) {
  std::vector<std::vector<std::string>> rows = {
      {"WAREHOUSE", "NAME", "TYPE", "VERIFIED", "LATEST", "BEHIND", "MISSING", "REASON"}};
  if (with_location) rows.front().emplace_back("LATEST METADATA");
  for (const Json& table : tables) {
    std::vector<std::string>& row = rows.emplace_back();
    for (const char* field : {"warehouse", "name", "type", "verifiedVersion", "latestVersion",
                              "versionsBehind", "missingFiles", "reason"}) {
      row.push_back(shown(table, field));
    }
    if (with_location) row.push_back(shown(table, "latestLocation"));
  }
  print_table(rows);
}

class TablesCommands {
 public:
  TablesCommands(SiteClient& site, const TablesRequest& request, Manner manner)
      : site_(site), request_(request), manner_(manner) {}

  Result<void> run() {
    const std::string& verb = request_.verb;
    if (verb == "status") return show_status();
    if (verb == "failover") return fail_over();
    if (verb == "resync open") return open_resync();
    if (verb == "resync rebuild") {
      return rebuild("resync-catalog/rebuild",
                     "Replace this site's catalog with its peer's? Commits that never reached the "
                     "peer leave the catalog; their files stay.");
    }
    if (verb == "reset") {
      return rebuild("reset-catalog",
                     "Clear this replica's catalog and rebuild it from the records?");
    }
    if (verb.starts_with("backfill")) return backfill();
    if (verb == "warehouse list") return list_warehouses();
    return change_warehouse();
  }

 private:
  // Gives null for an empty reply.
  Result<Json> call(std::string method, std::string path, http::Query query = {},
                    std::string body = {}) {
    const auto reply = XLFS_TRY(site_.send({.method = std::move(method),
                                            .path = std::move(path),
                                            .query = std::move(query),
                                            .body = std::move(body),
                                            .stall_timeout = {}}));
    Json document = reply.body.empty() ? Json() : Json::parse(reply.body, nullptr, false);
    if (reply.ok() && !document.is_discarded()) return document;
    if (document.contains("error")) {
      return Error(ErrorCode::kIo, shown(document.at("error"), "message"));
    }
    if (document.contains("Message")) return Error(ErrorCode::kIo, shown(document, "Message"));
    return error_from_reply(reply);
  }

  // Polls until `describe` gives "".
  Result<Json> await(std::string_view route, const http::Query& query,
                     const std::function<std::string(const Json&)>& describe) {
    ProgressLine progress;
    for (;; std::this_thread::sleep_for(kPollInterval)) {
      Json status = XLFS_TRY(call("GET", admin_path(route), query));
      const std::string line = describe(status);
      if (line.empty()) return status;
      progress.show(line);
    }
  }

  Result<void> show_status() {
    Json status = XLFS_TRY(call("GET", admin_path("replication-status")));
    for (std::string token = status.value("nextContinuationToken", ""); !token.empty();) {
      const Json page =
          XLFS_TRY(call("GET", admin_path("replication-status"), {{"continuation-token", token}}));
      for (const Json& table : page.at("tables")) status["tables"].push_back(table);
      token = page.value("nextContinuationToken", "");
    }
    status.erase("nextContinuationToken");
    if (print_as_json(manner_, status)) return {};
    const bool is_primary = status.at("status") == "primary";
    print_line(concat("Role: ", shown(status, "status"),
                      is_primary ? "" : ", " + shown(status, "consistency")));
    if (const std::string state = shown(status, "rebuildState"); !state.empty()) {
      const std::string error = shown(status, "rebuildLastError");
      print_line(concat("Rebuild: ", state, error.empty() ? "" : ": ", error));
    }
    print_each("Warning: ", status.at("warnings"));
    if (status.at("tables").empty()) {
      print_line("There are no tables or views.");
    } else {
      print_tables(status.at("tables"), false);
    }
    return {};
  }

  Result<void> fail_over() {
    XLFS_TRY(call("POST", admin_path("start-failover")));
    Json failover =
        XLFS_TRY(await("replication-status", {{"limit", "1"}}, [](const Json& status) {
          return status.at("failover").at("status") == "running" ? "checking every table" : "";
        })).at("failover");
    if (failover.at("status") != "completed") {
      return Error(ErrorCode::kIo, "the failover failed: ", shown(failover, "error"));
    }
    failover["format_version"] = kJsonFormatVersion;
    if (print_as_json(manner_, failover)) return {};
    print_line(
        "This site is now the primary. Keep writers away from the old one, which becomes the "
        "replica by itself if it was away.");
    print_each("Warning: ", failover.at("warnings"));
    if (failover.at("leftBehind").empty()) {
      print_line("No commit that this site had a record of was left behind.");
    } else {
      print_line("Left behind:");
      print_tables(failover.at("leftBehind"), true);
    }
    return {};
  }

  Result<void> open_resync() {
    XLFS_TRY(call("POST", admin_path("resync-catalog/open")));
    print_line("This site now takes its peer's warehouse data, and refuses table writes.");
    print_line(
        "Run `xlfs peer resync` on the new primary, then `xlfs tables resync rebuild` here.");
    return {};
  }

  Result<void> rebuild(std::string_view route, std::string_view question) {
    XLFS_TRY(ask(manner_, "tables " + request_.verb, question));
    XLFS_TRY(call("POST", admin_path(route)));
    Json status = XLFS_TRY(await("replication-status", {{"limit", "1"}}, [](const Json& now) {
      const std::string state = shown(now, "rebuildState");
      if (state == "FailureRetry") return shown(now, "rebuildLastError");
      return std::string(state == "InProgress" ? "rebuilding the catalog" : "");
    }));
    if (status.at("rebuildState") != "Completed") {
      return Error(ErrorCode::kIo, "the rebuild failed: ", shown(status, "rebuildLastError"));
    }
    status.erase("tables");
    status.erase("nextContinuationToken");
    if (print_as_json(manner_, status)) return {};
    print_each("The old catalog is saved in ", status.at("rebuildBackups"));
    print_each("Warning: ", status.at("rebuildWarnings"));
    print_line("The catalog is rebuilt, and this site is the replica.");
    return {};
  }

  Result<void> backfill() {
    if (request_.verb == "backfill start") XLFS_TRY(call("POST", admin_path("backfill")));
    if (request_.verb == "backfill cancel") XLFS_TRY(call("DELETE", admin_path("backfill")));
    const Json status = XLFS_TRY(call("GET", admin_path("backfill")));
    if (print_as_json(manner_, status)) return {};
    const std::string error = shown(status, "error");
    print_line(concat("Backfill: ", shown(status, "status"), error.empty() ? "" : ": ", error));
    if (status.at("status") == "idle") return {};
    const Json& result = status.at("result");
    print_line(concat("Checked ", format_count(result.at("warehouses"), "warehouse"),
                      ", and wrote records for ",
                      format_count(result.at("namespaces"), "namespace"), ", ",
                      format_count(result.at("tables"), "table"), " and ",
                      format_count(result.at("views"), "view"), '.'));
    print_each("Warning: ", result.at("warnings"));
    return {};
  }

  Result<void> list_warehouses() {
    const Json names = XLFS_TRY(call("GET", warehouses_path_)).at("warehouses");
    if (!print_as_json(manner_, {{"format_version", kJsonFormatVersion}, {"warehouses", names}})) {
      print_each("", names);
    }
    return {};
  }

  Result<void> change_warehouse() {
    const std::string& name = request_.warehouse;
    if (request_.verb == "warehouse create") {
      const Json body = {{"name", name}, {"upgrade-existing", request_.upgrade_existing}};
      XLFS_TRY(call("POST", warehouses_path_, {}, to_text(body)));
      print_line(concat("Created the warehouse ", name, '.'));
      return {};
    }
    XLFS_TRY(check_bucket_name(name));
    const std::string path = concat(warehouses_path_, '/', name);
    const bool keeps_bucket =
        XLFS_TRY(call("GET", path)).at("properties").value("adopted", "") == "true" ||
        request_.preserve_bucket;
    const std::string question = concat("Delete ", name, " and every file in it, for ever?");
    if (!keeps_bucket) XLFS_TRY(ask(manner_, "tables " + request_.verb, question));
    XLFS_TRY(call("DELETE", path, {{"preserve-bucket", keeps_bucket ? "true" : "false"}}));
    print_line(concat("Deleted the warehouse ", name, keeps_bucket ? "; its bucket stays." : "."));
    return {};
  }

  SiteClient& site_;
  const TablesRequest& request_;
  const Manner manner_;
  const std::string warehouses_path_ = concat(catalog::kRestPrefix, "v1/warehouses");
};

}  // namespace

Result<void> run_tables(SiteClient& site, const TablesRequest& request, Manner manner) {
  return TablesCommands(site, request, manner).run();
}

}  // namespace xlfs
