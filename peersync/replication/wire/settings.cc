#include "peersync/replication/wire/settings.h"

#include "peersync/state/server_config.h"

namespace xlfs {
namespace {

// The names and bounds are MinIO's, so that its stored values hold here too.
constexpr std::string_view kWorkers = "replication_max_workers";
constexpr std::string_view kLargeWorkers = "replication_max_lrg_workers";
constexpr size_t kMaxWorkers = 500;
constexpr size_t kMaxLargeWorkers = 10;
constexpr std::string_view kProxy = "proxy";

ConfigKey count_key(std::string_view name, size_t usual, size_t most, std::string description) {
  const auto check = [most](std::string_view value) -> Result<void> {
    const size_t count = parse_integer<size_t>(value).value_or(0);
    if (count >= 1 && count <= most) return {};
    return invalid("give a number from 1 to ", most);
  };
  return {std::string(name), concat(usual), "number", std::move(description), check};
}

Result<void> check_switch(std::string_view value) {
  if (to_lower(value) == "on" || to_lower(value) == "off") return {};
  return invalid("give on or off");
}

}  // namespace

Result<void> add_replication_settings(ServerConfig& config, ReplicationSettings& settings) {
  const auto set_workers = [&settings](const ConfigTargets& in_force) {
    const auto count = [&](std::string_view key) {
      return parse_integer<size_t>(value_of(in_force.at(""), key)).value_or(1);
    };
    settings.workers = count(kWorkers);
    settings.large_workers = count(kLargeWorkers);
  };
  XLFS_TRY(config.add({.name = "api",
                       .description = "how many transfers go to each peer at a time",
                       .keys = {count_key(kWorkers, settings.workers, kMaxWorkers,
                                          "the most transfers of small objects"),
                                count_key(kLargeWorkers, settings.large_workers, kMaxLargeWorkers,
                                          "the most transfers of large objects")},
                       .apply = set_workers}));
  const auto set_proxy = [&settings](const ConfigTargets& in_force) {
    settings.proxies = to_lower(value_of(in_force.at(""), kProxy)) == "on";
  };
  return config.add({.name = "replication",
                     .description = "reads of what has not arrived yet",
                     .keys = {{std::string(kProxy), "on", "on|off",
                               "ask the peers for an object that is not here", check_switch}},
                     .apply = set_proxy});
}

}  // namespace xlfs
