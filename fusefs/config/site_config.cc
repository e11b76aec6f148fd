#include "fusefs/config/site_config.h"

#include <filesystem>

#include "engine/drive/drive_mask.h"
#include "fusefs/config/config_file.h"
#include "fusefs/config/drive_pattern.h"
#include "fusefs/config/options.h"
#include "fusefs/config/paths.h"

namespace xlfs {
namespace {

namespace fs = std::filesystem;

// An error that starts with the place where the option `name` was set, if that was in a file.
Error bad_setting(const SiteConfig& config, std::string_view name, const auto&... pieces) {
  const auto given = config.given.find(name);
  if (given == config.given.end() || given->second.place.empty()) return invalid(pieces...);
  return invalid(given->second.place, ": ", pieces...);
}

Result<SiteConfig> load_file(const std::string& path) {
  SiteConfig config;
  config.source = config.config_file = XLFS_TRY(resolve_path(path));
  const std::string directory = fs::path(config.source).parent_path();
  for (const ConfigEntry& entry : XLFS_TRY(read_config_file(path))) {
    const Result<void> applied = apply_entry(config, entry, directory);
    if (!applied) return invalid(entry.place, ": ", applied.error().message);
  }
  if (config.drives.empty() && config.urls.empty()) {
    return invalid(path, " names no drives; add a line like drives = \"/data/d{1...4}\"");
  }
  if (!config.drives.empty() && !config.urls.empty()) {
    return bad_setting(config, "urls", "give drives or urls, not both");
  }
  return config;
}

Result<void> check_drives_are_apart(const SiteConfig& config) {
  for (const std::string& drive : config.drives) {
    for (const std::string& other : config.drives) {
      if (&drive == &other || !is_within(drive, other)) continue;
      return bad_setting(config, "drives", "drive ", drive,
                         drive == other ? " is named twice" : " is inside " + other,
                         "; each needs a directory of its own");
    }
  }
  return {};
}

Result<void> check_drive_paths(const SiteConfig& config) {
  const std::vector<std::string>& drives = config.drives;
  const auto has_files = [](const std::string& drive) {
    std::error_code error;
    return !fs::is_empty(drive, error) && error != std::errc::no_such_file_or_directory;
  };
  if (drives.size() > kMaxSiteDrives ||
      (drives.size() > size_t{kMaxDrives} && std::ranges::none_of(drives, has_files))) {
    return bad_setting(config, "drives", drives.size(),
                       " drives are named; a new site has 1 to 16, and `xlfs pool add` adds more");
  }
  if (config.parity && static_cast<size_t>(*config.parity) > drives.size() / 2) {
    return bad_setting(config, "parity", "parity=", *config.parity, " is impossible with ",
                       drives.size(), drives.size() == 1 ? " drive" : " drives", "; the most is ",
                       drives.size() / 2);
  }
  return check_drives_are_apart(config);
}

Result<void> check_own_paths(const SiteConfig& config) {
  std::vector<std::pair<std::string_view, std::string>> paths = {{"mountpoint", config.mountpoint},
                                                                 {"cache_dir", config.cache_dir},
                                                                 {"state_dir", config.state_dir},
                                                                 {"log_file", config.log_file},
                                                                 {"audit_log", config.audit_log}};
  for (const auto& [name, path] : paths) {
    for (const std::string& drive : config.drives) {
      if (!is_within(path, drive)) continue;
      return bad_setting(config, name, path, " is inside drive ", drive,
                         "; choose a place outside it");
    }
  }
  if (config.mountpoint.empty()) return {};
  // The daemon goes on using these paths, so its own mount must not cover them.
  paths.insert(paths.end(), {{"certs_dir", config.certs_dir}, {"ca_file", config.ca_file}});
  for (const std::string& drive : config.drives) paths.emplace_back("drives", drive);
  for (const auto& [name, path] : paths) {
    if (name == "mountpoint" || !is_within(path, config.mountpoint)) continue;
    return bad_setting(config, name, "mounting at ", config.mountpoint, " would hide ", path,
                       "; mount elsewhere");
  }
  return {};
}

Result<void> check_fit(const SiteConfig& config) {
  const bool is_remote = !config.urls.empty();
  for (const auto& [name, given] : config.given) {
    if (scope_of_option(name) != (is_remote ? OptionScope::kDrives : OptionScope::kUrls)) continue;
    return bad_setting(config, name, name, " is for ",
                       is_remote ? "a site on drives" : "a URL source", ", not ",
                       is_remote ? "a URL source" : "drives", "; leave it out");
  }
  if (config.mountpoint.empty() && is_remote) {
    return bad_setting(config, "urls", "a URL source can only be mounted; give a mountpoint");
  }
  if (config.mountpoint.empty() && config.read_only()) {
    return bad_setting(config, "ro",
                       "ro protects a mount, not S3, so a site without a mount does not take it");
  }
  if (config.instance_role && !config.profile.empty()) {
    return bad_setting(
        config, "profile",
        "instance_role and profile each say where the credentials are; leave one out");
  }
  if (config.format && config.noformat) {
    return bad_setting(config, "format",
                       "format and noformat contradict each other; leave one out");
  }
  XLFS_TRY(check_drive_paths(config));
  return check_own_paths(config);
}

}  // namespace

Result<void> check_added_drives(SiteConfig config, std::span<const std::string> drives) {
  config.drives.assign(drives.begin(), drives.end());
  config.given.clear();
  XLFS_TRY(check_drives_are_apart(config));
  return check_own_paths(config);
}

Result<SiteConfig> load_source(const std::string& source) {
  SiteConfig config;
  if (is_url(source)) {
    for (const std::string_view url : split(source, ',')) XLFS_TRY(add_url(config, url));
    config.source = source;
    return config;
  }
  std::error_code ignored;
  const fs::file_status status = fs::status(source, ignored);
  if (!fs::is_directory(status) && (fs::exists(status) || to_lower(source).ends_with(".toml"))) {
    return load_file(source);
  }
  XLFS_TRY(add_drives(config, source, {}));
  config.source = XLFS_TRY(resolve_path(source));
  return config;
}

Result<SiteConfig> load_config(const DaemonRequest& request) {
  if (request.kind == DaemonRequest::Kind::kMount && request.mountpoint.empty()) {
    return invalid("MOUNTPOINT is empty");
  }
  // A pipe would hold the daemon up, and a path that is gone could pass for a drive.
  if (std::error_code ignored;
      request.rereads_file && !fs::is_regular_file(request.source, ignored))
    return invalid(request.source, " is gone, or is not a regular file");
  const bool is_service = request.kind == DaemonRequest::Kind::kService;
  SiteConfig config =
      XLFS_TRY(is_service ? load_file(request.source) : load_source(request.source));
  for (const std::string& options : request.options) {
    XLFS_TRY(apply_options(config, options, request.directory));
  }
  config.is_refill = request.is_refill;
  if (request.show_source_as_given) config.source = request.source;
  if (is_service) {
    config.guard = config.guard || !config.given.contains("guard");
  } else {
    config.given.erase("mountpoint");
    config.mountpoint =
        request.kind == DaemonRequest::Kind::kServe
            ? ""
            : XLFS_TRY(resolve_path(fs::path(request.directory) / request.mountpoint));
  }
  if (!config.url_bucket.empty()) {
    if (!config.bucket.empty() && config.bucket != config.url_bucket) {
      return bad_setting(config, "bucket", "the URL names another bucket; give only one of them");
    }
    config.bucket = config.url_bucket;
  }
  if (config.given.contains("snapshot_lock") && !config.snapshots)
    return bad_setting(config, "snapshot_lock",
                       "it locks scheduled snapshots, so give snapshots too");
  XLFS_TRY(check_fit(config));
  return config;
}

}  // namespace xlfs
