#pragma once

#include "peersync/gateway/gateway.h"
#include "peersync/state/server_config.h"

namespace xlfs {

// The number of objects, if it has been counted. Thread-safe.
using ObjectCounter = std::function<std::optional<uint64_t>()>;

// `mc admin info`, `mc admin config` and the list of all routes. `objects` may be empty. The
// references must outlive the gateway's use.
void add_server_routes(Gateway& gateway, LocalStore& store, ServerConfig& config,
                       ObjectCounter objects);

// One line of `mc admin config`: SUBSYSTEM[:TARGET] KEY=VALUE KEY="A VALUE" ...
struct ConfigLine {
  std::string subsystem;
  std::string target;
  Metadata values;
};
// mc drops the shell's quotes, so a word without '=' continues the value before it.
Result<ConfigLine> parse_config_line(std::string_view line);

}  // namespace xlfs
