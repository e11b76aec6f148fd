#include "fusefs/daemon/preflight.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "fusefs/config/protection.h"
#include "fusefs/daemon/site.h"
#include "fusefs/host/drive_register.h"
#include "fusefs/host/lost_site.h"
#include "fusefs/host/minio_process.h"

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
  if (config.is_refill) return {};
  XLFS_TRY(check_no_refill_is_under_way(config));
  const DriveRegister known(config);
  if (known.finds_site()) return {};
  if (!config.noformat) return known.check_may_start_anew();
  return invalid(config.drives.front(), " holds no site, nor does any other drive; ",
                 "mount the disks, or leave out noformat to make a new site");
}

}  // namespace

Result<void> check_own_files(const SiteConfig& config) {
  XLFS_TRY(check_writable(config.cache_dir, "cache_dir", true));
  XLFS_TRY(check_writable(config.state_dir, "state_dir", true));
  XLFS_TRY(check_writable(config.audit_log, "audit_log", false));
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

Result<SourceMaker> prepare_site(SiteConfig config, bool is_restart) {
  if (is_restart && !DriveRegister(config).finds_site())
    return invalid(config.drives.front(), " holds no site, nor does any other drive");
  XLFS_TRY(check_formatted(config));
  XLFS_TRY(check_no_minio_serves(DriveRegister(config).drives_to_open()));
  XLFS_TRY(load_protection(config));
  return SourceMaker(
      [config](const ServerParts& parts) { return std::make_unique<Site>(config, parts); });
}

}  // namespace xlfs
