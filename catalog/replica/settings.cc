#include "catalog/replica/settings.h"

#include "engine/base/duration.h"

namespace xlfs::catalog {
namespace {

constexpr std::string_view kConsistencyKey = "replica_catalog_consistency";
constexpr std::string_view kIntervalKey = "replica_catalog_scan_interval";
constexpr std::string_view kRetryKey = "replica_catalog_missing_file_retry";
constexpr std::string_view kWorkersKey = "replica_catalog_workers";
constexpr std::string_view kPauseKey = "replica_catalog_table_pause";
constexpr std::string_view kTimeoutKey = "replica_catalog_transaction_timeout";
constexpr std::string_view kLifetimeKey = "token_lifetime";

Error refusal(std::string_view value, std::string_view allowed) {
  return invalid("'", value, "' is not allowed; it must be ", allowed);
}

ConfigKey choice_key(std::string_view name, const std::string& usual, const std::string& other,
                     std::string description) {
  return {std::string(name), usual, concat(usual, '|', other), std::move(description),
          [usual, other](std::string_view value) -> Result<void> {
            if (to_lower(value) == usual || to_lower(value) == other) return {};
            return refusal(value, concat(usual, " or ", other));
          }};
}

ConfigKey duration_key(std::string_view name, const std::string& usual, std::chrono::seconds least,
                       std::string description) {
  return {std::string(name), usual, "duration", std::move(description),
          [usual, least](std::string_view value) -> Result<void> {
            if (const auto time = parse_duration(value); time && *time >= least) return {};
            return refusal(value,
                           concat("a duration of at least ", least.count(), "s, such as ", usual));
          }};
}

}  // namespace

std::vector<ConfigKey> setting_keys() {
  ConfigKey role = choice_key(kRoleKey, "off", "on", "keep a read-only replica of the catalog");
  // A failover must be able to turn the role off for good, so no variable may override it.
  role.from_environment = false;
  const auto check_workers = [](std::string_view value) -> Result<void> {
    if (parse_integer<uint32_t>(value).value_or(0) >= 1) return {};
    return refusal(value, "a whole number of at least 1");
  };
  const auto check_lifetime = [](std::string_view value) -> Result<void> {
    const auto time = parse_duration(value);
    if (time && *time >= 1s && *time <= std::chrono::days(7)) return {};
    return refusal(value, "a duration from 1s to 168h, such as 1h");
  };
  return {
      std::move(role),
      choice_key(kConsistencyKey, "eventual", "strict",
                 "show a version once its manifest list is here, or only with all of its files"),
      duration_key(kIntervalKey, "1m", 1s,
                   "time between scans of all warehouses; over 1m, nothing is checked in between"),
      duration_key(kRetryKey, "30m", 1s, "ask the primary again for a file missing for this long"),
      {std::string(kWorkersKey), "4", "number", "groups of tables checked in parallel",
       check_workers},
      duration_key(kPauseKey, "10ms", 0s, "pause between tables in a full cycle"),
      duration_key(kTimeoutKey, "6h", 1s,
                   "hold the tables of a transaction together for this long"),
      {std::string(kLifetimeKey), "1h", "duration",
       "how long OAuth2 tokens and vended credentials last", check_lifetime},
  };
}

Settings settings_from(const Metadata& values) {
  Metadata all = values;
  for (const ConfigKey& key : setting_keys()) all.emplace(key.name, key.default_value);
  const auto duration = [&all](std::string_view key) {
    return *parse_duration(value_of(all, key));
  };
  return {.is_replica = to_lower(value_of(all, kRoleKey)) == "on",
          .is_strict = to_lower(value_of(all, kConsistencyKey)) == "strict",
          .scan_interval = duration(kIntervalKey),
          .missing_file_retry = duration(kRetryKey),
          .workers = parse_integer<uint32_t>(value_of(all, kWorkersKey)).value_or(1),
          .table_pause = duration(kPauseKey),
          .transaction_timeout = duration(kTimeoutKey),
          .token_lifetime = duration(kLifetimeKey)};
}

}  // namespace xlfs::catalog
