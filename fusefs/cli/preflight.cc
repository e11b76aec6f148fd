#include "fusefs/cli/preflight.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "engine/base/text.h"
#include "fusefs/cli/master_key.h"
#include "fusefs/cli/root_credentials.h"
#include "fusefs/cli/site.h"

namespace xlfs {
namespace {

namespace fs = std::filesystem;

// Whether `path` can be written, or made with any missing parents.
Result<void> check_writable(const std::string& path, std::string_view option, bool is_directory) {
  if (path.empty()) return {};
  std::error_code ignored;
  fs::path existing = path;
  if (!is_directory && !fs::exists(existing, ignored)) existing = existing.parent_path();
  while (is_directory && existing != "/" && !fs::exists(existing, ignored)) {
    existing = existing.parent_path();
  }
  if (access(existing.c_str(), W_OK) != 0) return system_error(errno, concat(option, ' ', path));
  const bool should_be_directory = is_directory || existing != path;
  if (fs::is_directory(existing, ignored) == should_be_directory) return {};
  return system_error(should_be_directory ? ENOTDIR : EISDIR, concat(option, ' ', path));
}

// Disks that are not mounted leave empty directories, which must not become a new site.
Result<void> check_formatted(const SiteConfig& config) {
  const auto is_formatted = [](const std::string& drive) {
    return access((drive + "/.minio.sys/format.json").c_str(), F_OK) == 0 || errno != ENOENT;
  };
  if (std::any_of(config.drives.begin(), config.drives.end(), is_formatted)) return {};
  return invalid(concat(config.drives.front(), " holds no site, nor does any other drive; ",
                        "mount the disks, or leave out noformat to make a new site"));
}

Result<std::optional<Credentials>> listener_credentials(const SiteConfig& config) {
  if (config.listen.empty()) return std::nullopt;
  return std::optional(XLFS_TRY(root_credentials(config.credentials_file, "listen=")));
}

}  // namespace

Result<void> check_own_files(const SiteConfig& config) {
  XLFS_TRY(check_writable(config.cache_dir, "cache_dir", true));
  XLFS_TRY(check_writable(config.state_dir, "state_dir", true));
  return check_writable(config.log_file, "log_file", false);
}

std::vector<std::string> exposed_secrets(const SiteConfig& config) {
  std::vector<std::string> warnings;
  for (const std::string& path : {config.credentials_file, config.kms_key_file}) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    if ((status.st_mode & S_IROTH) == 0) continue;
    warnings.push_back(concat(path, " holds a secret but is readable by all; chmod 600 it"));
  }
  return warnings;
}

Result<void> check_site_secrets(const SiteConfig& config) {
  XLFS_TRY(load_master_key(config.kms_key_file));
  XLFS_TRY(listener_credentials(config));
  return {};
}

Result<SourceStarter> prepare_site(const SiteConfig& config) {
  if (config.noformat) XLFS_TRY(check_formatted(config));
  SiteConfig with_key = config;
  with_key.master_key = XLFS_TRY(load_master_key(config.kms_key_file));
  const auto wire = std::make_shared<ServiceOptions>();
  wire->root = XLFS_TRY(listener_credentials(config));
  if (!config.listen.empty()) wire->listener = XLFS_TRY(http::Listener::bind_tcp(config.listen));
  return SourceStarter([with_key, wire](const Logger& logger) {
    auto site = Site::start(with_key, std::move(*wire), logger);
    return site ? Result<std::unique_ptr<RunningSource>>(site.take()) : site.error();
  });
}

}  // namespace xlfs
