#pragma once

#include "fusefs/daemon/running_source.h"

namespace xlfs {

// A start that has passed its checks, and has read its config and its secrets.
struct Launch {
  DaemonRequest request;
  SiteConfig config;
  SourceMaker make_source;
  std::vector<std::string> warnings;
};

// It starts no thread. For a restart, the mountpoint is taken to be in use by the daemon itself.
Result<Launch> prepare_launch(const DaemonRequest& request, bool is_restart);

// The settings that cannot change while the daemon runs, by name.
Metadata fixed_settings(const SiteConfig& config);

// Reads the config file again, and names the keys whose values differ from the launch's.
Result<std::string> changed_keys(const Launch& launch);

// A request as the fields of a message.
Metadata fields_of(const DaemonRequest& request);
DaemonRequest request_in(const Message& message);

}  // namespace xlfs
