#pragma once

#include "peersync/gateway/gateway.h"
#include "peersync/state/server_config.h"

namespace xlfs {

// `mc admin config`. The settings must outlive the gateway's use.
void add_config_routes(Gateway& gateway, ServerConfig& config);

// One line of `mc admin config`: SUBSYSTEM[:TARGET] KEY=VALUE KEY="A VALUE" ...
struct ConfigLine {
  std::string subsystem;
  std::string target;
  Metadata values;
};
// mc drops the shell's quotes, so a word without '=' continues the value before it.
Result<ConfigLine> parse_config_line(std::string_view line);

}  // namespace xlfs
