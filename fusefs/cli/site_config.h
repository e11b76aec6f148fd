#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/base/logger.h"
#include "engine/scan/scanner.h"
#include "engine/store/local_store.h"

namespace xlfs {

// What SOURCE and the options say. Every path is absolute and resolved.
struct SiteConfig {
  // For df and /proc/mounts.
  std::string source;
  // One of the two is empty. Several URLs are the sites of one mesh.
  std::vector<std::string> drives;
  std::vector<std::string> urls;
  // Empty for `xlfs serve`.
  std::string mountpoint;
  // Whether the bare mountpoint is made to refuse writes.
  bool guard = false;

  std::string listen;
  std::string credentials_file;
  // Holds the listener's certificate and key, and the authorities that peers are checked against.
  std::string certs_dir;
  std::string kms_key_file;
  // Read by the daemon as it starts, from that file or the environment.
  std::optional<MasterKey> master_key;
  std::optional<int> parity;
  // Empty for the default, which depends on the deployment id.
  std::string cache_dir;
  std::optional<uint64_t> cache_size_bytes;
  std::string state_dir;
  std::string bucket;
  std::optional<std::chrono::milliseconds> history;
  std::optional<uid_t> uid;
  std::optional<gid_t> gid;
  mode_t umask = 022;
  ScanSpeed scanner_speed = ScanSpeed::kDefault;
  Logger::Level log_level = Logger::Level::kInfo;
  std::string log_file;
  // The switches that are on, of: allow_other, dev, inode32, noatime, noexec, ro, suid and sync.
  std::set<std::string, std::less<>> switches;

  bool read_only() const { return switches.contains("ro"); }
};

// `source` is a drive pattern, a directory or a TOML file. Touches nothing but that file.
Result<SiteConfig> load_source(const std::string& source);

// Applies the value of a -o flag: "NAME[=VALUE],...", where "\," is a comma within a value.
Result<void> apply_options(SiteConfig& config, std::string_view options);

}  // namespace xlfs
