#include "peersync/admin/config_routes.h"

#include <algorithm>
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

}  // namespace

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

void add_config_routes(Gateway& gateway, ServerConfig& config) {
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
}

}  // namespace xlfs
