#include "peersync/admin/server_routes.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "peersync/group/documents.h"
#include "peersync/http/syntax.h"
#include "peersync/protocol/api_error.h"
#include "peersync/protocol/json.h"

namespace xlfs {
namespace {

using Reply = Result<http::Response>;

// The length of the KEY in a leading "KEY=", or 0.
size_t key_length(std::string_view text) {
  const auto* end =
      std::ranges::find_if(text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; });
  return end != text.end() && *end == '=' ? static_cast<size_t>(end - text.begin()) : 0;
}

// Takes a value off `rest`, up to the next key.
std::string_view take_value(std::string_view& rest) {
  const char quote = rest.starts_with('"') || rest.starts_with('\'') ? rest.front() : '\0';
  size_t end = 0;
  for (; end < rest.size(); ++end) {
    const bool is_closed = quote == '\0' || (end > 1 && rest[end - 1] == quote);
    if (rest[end] == ' ' && is_closed && key_length(trim(rest.substr(end, 256))) > 0) break;
  }
  std::string_view value = trim(rest.substr(0, end));
  rest = trim(rest.substr(end));
  if (quote != '\0' && value.size() > 1 && value.back() == quote)
    value = value.substr(1, value.size() - 2);
  return value;
}

std::string format_target(const ServerConfig::View& view, const std::string& target) {
  const auto variables = view.variables.find(target);
  std::string comments;
  std::string line = concat(view.subsystem.name, target.empty() ? "" : ":", target);
  for (const ConfigKey& key : view.subsystem.keys) {
    const std::string_view value = value_of(view.in_force.find(target)->second, key.name);
    if (key.is_secret && !value.empty()) continue;
    const char* quote = value.find(' ') == std::string_view::npos ? "" : "\"";
    line += concat(' ', key.name, '=', quote, value, quote);
    if (variables != view.variables.end() && variables->second.contains(key.name)) {
      comments += concat("# ", value_of(variables->second, key.name), '=', value, '\n');
    }
  }
  return concat(comments, line, '\n');
}

Reply get_config(ServerConfig& config, const Call& call) {
  const auto [subsystem, target] = http::split_once(call.parameter("key"), ':');
  std::string text;
  for (const ServerConfig::View& view : XLFS_TRY(config.view(subsystem))) {
    for (const auto& entry : view.in_force) {
      if (target.empty() || entry.first == target) text += format_target(view, entry.first);
    }
  }
  if (text.empty()) return api_error(kConfigError, "there is no target ", printable(target));
  return http::Response{.body = text};
}

http::Response applied() {
  http::Response response;
  response.headers.add("x-minio-config-applied", "true");
  return response;
}

Reply set_config(ServerConfig& config, const Call& call) {
  const ConfigLine line = XLFS_TRY(parse_config_line(call.body));
  XLFS_TRY(config.set(line.subsystem, line.target, line.values));
  return applied();
}

Reply reset_config(ServerConfig& config, const Call& call) {
  const auto words = split(trim(call.body), ' ');
  const auto [subsystem, target] = http::split_once(words.front(), ':');
  std::vector<std::string> keys(words.begin() + 1, words.end());
  std::erase(keys, "");
  XLFS_TRY(config.reset(subsystem, target, keys));
  return applied();
}

Reply config_help(ServerConfig& config, const Call& call) {
  const std::string_view subsystem = http::split_once(call.parameter("subSys"), ':').first;
  Json help = {{"subSys", subsystem}, {"keysHelp", Json::array()}};
  for (const ServerConfig::View& view : XLFS_TRY(config.view(subsystem))) {
    const ConfigSubsystem& its = view.subsystem;
    if (subsystem.empty()) {
      help["keysHelp"].push_back({{"key", its.name},
                                  {"description", its.description},
                                  {"multipleTargets", its.has_targets}});
      continue;
    }
    help["description"] = its.description;
    help["multipleTargets"] = its.has_targets;
    for (const ConfigKey& key : its.keys) {
      if (!call.parameter("key").empty() && call.parameter("key") != key.name) continue;
      std::string name = key.name;
      if (call.request.query.contains("env")) {
        if (!key.from_environment) continue;
        name = concat("XLFS_", its.name, '_', key.name);
        std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::toupper(c); });
      }
      const std::string fallback =
          key.default_value.empty() ? "" : concat(" (default: '", key.default_value, "')");
      help["keysHelp"].push_back({{"key", name},
                                  {"type", key.type},
                                  {"description", key.description + fallback},
                                  {"optional", true}});
    }
  }
  return json_response(dump_json(help));
}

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

Reply server_info(LocalStore& store, const Call& call, std::chrono::seconds uptime) {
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
Reply healing_status(LocalStore& store) {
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

Reply list_routes(const Gateway& gateway) {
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

Result<ConfigLine> parse_config_line(std::string_view line) {
  const auto [name, values] = http::split_once(trim(line), ' ');
  const auto [subsystem, target] = http::split_once(name, ':');
  ConfigLine parsed{std::string(subsystem), std::string(target)};
  std::string_view rest = trim(values);
  do {
    const size_t length = key_length(rest);
    if (length == 0) return api_error(kConfigError, "give SUBSYSTEM KEY=VALUE ...");
    const std::string key(rest.substr(0, length));
    rest.remove_prefix(length + 1);
    parsed.values[key] = take_value(rest);
  } while (!rest.empty());
  return parsed;
}

void add_server_routes(Gateway& gateway, LocalStore& store, ServerConfig& config) {
  const auto add = [&](const char* method, const char* name,
                       Reply (*handler)(ServerConfig&, const Call&), bool sealed) {
    const bool reads = std::string_view(method) == "GET";
    gateway.add({.method = method,
                 .selector = concat(kAdminPrefix, name),
                 .action = "admin:ConfigUpdate",
                 .handler = [&config, handler](Call& call) { return handler(config, call); },
                 .max_body_bytes = 256 * kKiB,
                 .sealed_request = sealed && !reads,
                 .sealed_reply = sealed && reads,
                 .controls_standby = !reads});
  };
  add("GET", "get-config-kv", get_config, true);
  add("PUT", "set-config-kv", set_config, true);
  add("DELETE", "del-config-kv", reset_config, true);
  add("GET", "help-config-kv", config_help, false);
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
