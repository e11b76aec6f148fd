#include "fusefs/config/settings.h"

#include <algorithm>
#include <filesystem>

#include "engine/api/snapshot.h"
#include "fusefs/config/paths.h"
#include "fusefs/config/quantities.h"
#include "peersync/http/syntax.h"

namespace xlfs {
namespace {

namespace fs = std::filesystem;

// The position of the value among `words`, in any letter case.
Result<size_t> choose_word(Setting::Value value, std::initializer_list<std::string_view> words) {
  const auto* found = std::ranges::find(words, to_lower(value.text));
  if (found != words.end()) return static_cast<size_t>(found - words.begin());
  std::string list;
  for (const std::string_view& word : words) {
    list += concat(list.empty() ? "" : &word == words.end() - 1 ? " or " : ", ", word);
  }
  return invalid("'", value.text, "' is not ", list);
}

template <std::string SiteConfig::*kField>
Result<void> set_text(SiteConfig& config, Setting::Value value) {
  config.*kField = value.text;
  return {};
}

// The path is not resolved, so that it may be a pipe under /dev/fd.
template <std::string SiteConfig::*kField>
Result<void> set_secret_path(SiteConfig& config, Setting::Value value) {
  XLFS_TRY(check_no_tilde(value.text));
  config.*kField = fs::path(value.directory) / value.text;
  return {};
}

template <std::string SiteConfig::*kField>
Result<void> set_path(SiteConfig& config, Setting::Value value) {
  XLFS_TRY(set_secret_path<kField>(config, value));
  config.*kField = XLFS_TRY(resolve_path(config.*kField));
  return {};
}

template <std::optional<uint32_t> SiteConfig::*kField>
Result<void> set_id(SiteConfig& config, Setting::Value value) {
  const auto id = parse_integer<uint32_t>(value.text);
  if (!id || *id == static_cast<uint32_t>(-1)) {
    return invalid("'", value.text, "' is not a numeric id");
  }
  config.*kField = id;
  return {};
}

Result<void> set_addressing(SiteConfig& config, Setting::Value value) {
  XLFS_TRY(choose_word(value, {"auto", "path", "virtual"}));
  config.addressing = to_lower(value.text);
  return {};
}

Result<void> set_bucket(SiteConfig& config, Setting::Value value) {
  config.bucket = value.text;
  return check_bucket_name(value.text);
}

Result<void> set_cache_size(SiteConfig& config, Setting::Value value) {
  config.cache_size_bytes = XLFS_TRY(parse_bytes(value.text));
  return {};
}

Result<void> set_freshness(SiteConfig& config, Setting::Value value) {
  config.freshness = XLFS_TRY(parse_duration(value.text));
  return {};
}

Result<void> set_fsync(SiteConfig& config, Setting::Value value) {
  config.fsync_stores = XLFS_TRY(choose_word(value, {"store", "local"})) == 0;
  return {};
}

Result<void> set_history(SiteConfig& config, Setting::Value value) {
  config.history = XLFS_TRY(parse_duration(value.text));
  // Zero is refused, because someone who meant "for ever" by it would lose all history.
  if (config.history->count() == 0) return invalid("leave it out, or give an age such as 30d");
  return {};
}

template <std::string SiteConfig::*kField>
Result<void> set_listen(SiteConfig& config, Setting::Value value) {
  const auto address = http::HostAndPort::parse(value.text);
  if (!address || !address->port) {
    return invalid("'", value.text, "' is not HOST:PORT, as in 127.0.0.1:9000");
  }
  config.*kField = value.text;
  return {};
}

Result<void> set_log_level(SiteConfig& config, Setting::Value value) {
  config.log_level = static_cast<Logger::Level>(
      XLFS_TRY(choose_word(value, {"debug", "info", "warning", "error"})));
  return {};
}

Result<void> set_outage_wait(SiteConfig& config, Setting::Value value) {
  config.outage_wait = XLFS_TRY(parse_duration(value.text));
  if (config.outage_wait < 1s) return invalid("give at least 1s");
  return {};
}

Result<void> set_parity(SiteConfig& config, Setting::Value value) {
  config.parity = parse_integer<int>(value.text);
  if (config.parity && *config.parity >= 0) return {};
  return invalid("'", value.text, "' is not a number of drives");
}

Result<void> set_scanner_speed(SiteConfig& config, Setting::Value value) {
  config.scanner_speed = XLFS_TRY(parse_scan_speed(to_lower(value.text)));
  return {};
}

Result<void> set_scrub(SiteConfig& config, Setting::Value value) {
  config.scrub.reset();
  if (to_lower(value.text) == "off") return {};
  const auto period = parse_duration(value.text);
  if (!period || *period < 1s)
    return invalid("'", value.text, "' is neither off nor a period of at least 1s, such as 30d");
  config.scrub = *period;
  return {};
}

Result<void> set_snapshot_lock(SiteConfig& config, Setting::Value value) {
  config.snapshot_lock = XLFS_TRY(parse_duration(value.text));
  return {};
}

Result<void> set_snapshots(SiteConfig& config, Setting::Value value) {
  config.snapshots = XLFS_TRY(Schedule::parse(value.text));
  if (config.snapshots->most_kept() <= kMaxSnapshots) return {};
  return invalid("that keeps up to ", config.snapshots->most_kept(),
                 " snapshots, and a site has at most ", kMaxSnapshots,
                 "; take the older ones less often");
}

Result<void> set_umask(SiteConfig& config, Setting::Value value) {
  const auto mask = parse_integer<mode_t>(value.text, 8);
  if (!mask || *mask > 0777) return invalid("'", value.text, "' is not a mask such as 022");
  config.umask = *mask;
  return {};
}

}  // namespace

std::span<const Setting> all_settings() {
  using enum OptionScope;
  static const std::vector<Setting> kSettings = {
      {"addressing", kUrls, set_addressing},
      {"audit_log", kAll, set_path<&SiteConfig::audit_log>},
      {"bucket", kAll, set_bucket},
      {"ca_file", kUrls, set_path<&SiteConfig::ca_file>},
      {"cache_dir", kAll, set_path<&SiteConfig::cache_dir>},
      {"cache_size", kUrls, set_cache_size},
      {"certs_dir", kAll, set_path<&SiteConfig::certs_dir>},
      {"credentials_file", kDrives, set_secret_path<&SiteConfig::credentials_file>},
      {"freshness", kUrls, set_freshness},
      {"fsync", kUrls, set_fsync},
      {"gid", kAll, set_id<&SiteConfig::gid>},
      {"history", kDrives, set_history},
      {"kms_key_file", kDrives, set_secret_path<&SiteConfig::kms_key_file>},
      {"listen", kDrives, set_listen<&SiteConfig::listen>},
      {"log_file", kAll, set_path<&SiteConfig::log_file>},
      {"log_level", kAll, set_log_level},
      {"metrics_listen", kUrls, set_listen<&SiteConfig::metrics_listen>},
      {"outage_wait", kAll, set_outage_wait},
      {"parity", kDrives, set_parity},
      {"profile", kUrls, set_text<&SiteConfig::profile>},
      {"region", kUrls, set_text<&SiteConfig::region>},
      {"scanner_speed", kDrives, set_scanner_speed},
      {"scrub", kDrives, set_scrub},
      {"snapshot_lock", kDrives, set_snapshot_lock},
      {"snapshots", kDrives, set_snapshots},
      {"state_dir", kUrls, set_path<&SiteConfig::state_dir>},
      {"uid", kAll, set_id<&SiteConfig::uid>},
      {"umask", kAll, set_umask},
  };
  return kSettings;
}

}  // namespace xlfs
