#include "fusefs/daemon/launch.h"

#include <unistd.h>

#include "fusefs/daemon/preflight.h"
#include "fusefs/daemon/remote_mount.h"
#include "fusefs/host/mountpoint.h"

namespace xlfs {

Result<Launch> prepare_launch(const DaemonRequest& request, bool is_restart) {
  Launch launch{request};
  launch.config = XLFS_TRY(load_config(request));
  const SiteConfig& config = launch.config;
  if (!config.mountpoint.empty() && !is_restart) {
    XLFS_TRY(check_can_mount(config));
    // The guard comes before all else that can fail, since a failed start is when it is needed.
    if (config.guard) launch.warnings = XLFS_TRY(guard_mountpoint(config.mountpoint));
  }
  XLFS_TRY(check_own_files(config));
  for (std::string& line : exposed_secrets(config)) launch.warnings.push_back(std::move(line));
  launch.make_source = XLFS_TRY(config.urls.empty() ? prepare_site(config, is_restart)
                                                    : prepare_remote_mount(config));
  launch.request.rereads_file = !config.config_file.empty();
  return launch;
}

Metadata fixed_settings(const SiteConfig& config) {
  Metadata fixed = {
      {"mountpoint", config.mountpoint}, {"state_dir", config.state_dir}, {"urls", ""}};
  for (const std::string& url : std::set(config.urls.begin(), config.urls.end()))
    fixed["urls"] += url + ' ';
  if (config.mountpoint.empty()) return fixed;
  fixed["bucket"] = config.bucket;
  if (!config.url_prefix.empty()) fixed["the path in the URL"] = config.url_prefix;
  fixed["guard"] = config.guard ? "on" : "";
  for (const char* name : {"allow_other", "inode32"})
    fixed[name] = config.switches.contains(name) ? "on" : "";
  // The small inode numbers are kept there.
  if (config.switches.contains("inode32")) fixed["cache_dir"] = config.cache_dir;
  if (geteuid() != 0) fixed["ro, noexec, noatime or sync"] = changeable_switches(config);
  return fixed;
}

Result<std::string> changed_keys(const Launch& launch) {
  const SiteConfig& running = launch.config;
  if (running.config_file.empty()) return "";
  DaemonRequest request = launch.request;
  request.source = running.config_file;
  const SiteConfig fresh = XLFS_TRY(load_config(request));
  std::set<std::string> keys;
  for (const auto& [one, other] : {std::pair(&running, &fresh), std::pair(&fresh, &running)}) {
    for (const auto& [key, given] : one->given) {
      const auto counterpart = other->given.find(key);
      if (counterpart == other->given.end() || counterpart->second.text != given.text)
        keys.insert(key);
    }
  }
  std::string names;
  for (const std::string& key : keys) names += concat(names.empty() ? "" : ", ", key);
  return names;
}

Metadata fields_of(const DaemonRequest& request) {
  Metadata fields = {{"kind", concat(static_cast<int>(request.kind))},
                     {"source", request.source},
                     {"mountpoint", request.mountpoint},
                     {"directory", request.directory},
                     {"show_source_as_given", request.show_source_as_given ? "1" : "0"},
                     {"rereads_file", request.rereads_file ? "1" : "0"},
                     {"is_refill", request.is_refill ? "1" : "0"}};
  for (size_t i = 0; i < request.options.size(); ++i)
    fields[concat("option ", i)] = request.options[i];
  return fields;
}

DaemonRequest request_in(const Message& message) {
  DaemonRequest request{static_cast<DaemonRequest::Kind>(message.number("kind")),
                        message.field("source"),
                        message.field("mountpoint"),
                        {},
                        message.field("directory"),
                        message.number("show_source_as_given") != 0,
                        message.number("rereads_file") != 0,
                        message.number("is_refill") != 0};
  while (message.fields.contains(concat("option ", request.options.size())))
    request.options.push_back(message.field(concat("option ", request.options.size())));
  return request;
}

}  // namespace xlfs
