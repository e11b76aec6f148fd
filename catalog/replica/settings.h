#pragma once

#include <chrono>

#include "peersync/state/server_config.h"

namespace xlfs::catalog {

constexpr std::string_view kSubsystem = "tables";
constexpr std::string_view kRoleKey = "replica_catalog";

// The `tables` subsystem of the server's settings.
struct Settings {
  bool is_replica = false;
  bool is_strict = false;
  std::chrono::nanoseconds scan_interval{};
  std::chrono::nanoseconds missing_file_retry{};
  size_t workers = 1;
  std::chrono::nanoseconds table_pause{};
  std::chrono::nanoseconds transaction_timeout{};
  // How long bearer tokens and vended credentials last.
  std::chrono::nanoseconds token_lifetime{};

  // Whether the interval is so long that a replica checks nothing between two scans.
  bool pauses_between_scans() const { return scan_interval > std::chrono::minutes(1); }
};

std::vector<ConfigKey> setting_keys();
// The values must have passed the keys' checks. An absent value gets its default.
Settings settings_from(const Metadata& values);

}  // namespace xlfs::catalog
