#pragma once

#include "peersync/gateway/gateway.h"
#include "peersync/state/server_config.h"

namespace xlfs {

// `mc admin info`, `mc admin config`, the status of healing and the list of all routes. The
// references must outlive the gateway's use.
void add_server_routes(Gateway& gateway, LocalStore& store, ServerConfig& config);

// "ok", "offline" or "unformatted".
std::string_view minio_drive_state(const DriveStatus& drive);

// One line of `mc admin config`: SUBSYSTEM[:TARGET] KEY=VALUE KEY="A VALUE" ...
struct ConfigLine {
  std::string subsystem;
  std::string target;
  Metadata values;
};
// mc drops the shell's quotes, so a word without '=' continues the value before it.
Result<ConfigLine> parse_config_line(std::string_view line);

}  // namespace xlfs
