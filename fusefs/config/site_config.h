#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/base/logger.h"
#include "engine/base/schedule.h"
#include "engine/scan/scanner.h"
#include "peersync/auth/credentials.h"

namespace xlfs {

// What SOURCE and the options say.
//
// load_config() reads SOURCE, which may be a TOML file, then applies each -o flag on top of that,
// and last checks that the options fit together. A key of the file and an option of the same name
// go through one table (settings.h, or the switches in options.cc). An unknown name is an error,
// and an error names the line of the file that caused it. Secrets are read later, by
// load_protection(). Every path is absolute and resolved, except that those of files of secrets are
// not resolved.
struct SiteConfig {
  // For df and /proc/mounts.
  std::string source;
  // Either `drives` or `urls` is empty. Several URLs are the sites of one group.
  std::vector<std::string> drives;
  std::vector<std::string> urls;
  // The bucket named in the URLs' path, if any. It must already exist.
  std::string url_bucket;
  // The prefix that follows it there, if any. It ends in '/'.
  std::string url_prefix;
  // Empty for a site without a mount.
  std::string mountpoint;
  // Whether the bare mountpoint is made to refuse writes.
  bool guard = false;

  // Holds the listener's certificate and key, and the authorities that servers are checked against.
  std::string certs_dir;
  // Empty for the default, which depends on the source.
  std::string cache_dir;
  std::string bucket;
  std::optional<uid_t> uid;
  std::optional<gid_t> gid;
  mode_t umask = 022;
  Logger::Level log_level = Logger::Level::kInfo;
  std::string log_file;
  std::string audit_log;
  // How long a call waits for a store that is out of reach, and an fsync for such a strict peer.
  std::chrono::milliseconds outage_wait = 60s;
  // The switches that are on, of: allow_other, dev, inode32, noatime, noexec, ro, suid and sync.
  std::set<std::string, std::less<>> switches;

  // Only with drives.
  std::string listen;
  std::string credentials_file;
  std::string kms_key_file;
  // Read by the daemon as it starts, from those files or the environment.
  std::optional<MasterKey> master_key;
  std::optional<int> parity;
  std::optional<std::chrono::milliseconds> history;
  std::optional<Schedule> snapshots;
  // How long each scheduled snapshot is locked.
  std::chrono::milliseconds snapshot_lock{};
  // How often every byte is verified. Empty for never.
  std::optional<std::chrono::milliseconds> scrub = 30 * 24h;
  ScanSpeed scanner_speed = ScanSpeed::kDefault;
  std::optional<Credentials> root;
  bool encrypts_all = false;
  // With `format`, empty directories may become drives although a site or a disk is known to have
  // been there. With `noformat`, they never make a new site.
  bool format = false;
  bool noformat = false;
  // As DaemonRequest::is_refill.
  bool is_refill = false;

  // Only with URLs.
  uint64_t cache_size_bytes = uint64_t{1} << 30;
  // Empty for the default.
  std::string state_dir;
  std::string region;
  // "auto", "path" or "virtual".
  std::string addressing = "auto";
  std::string ca_file;
  std::string profile;
  std::chrono::milliseconds freshness = 10s;
  // False if fsync returns once the journal in `state_dir` is flushed.
  bool fsync_stores = true;
  // Whether the credentials are those of the cloud instance's role.
  bool instance_role = false;
  // Whether updatedb may walk the mount.
  bool updatedb = false;
  // HOST:PORT at which the metrics are served, or empty.
  std::string metrics_listen;

  struct Given {
    std::string text;
    // "FILE:LINE", or empty for an option on the command line.
    std::string place;
  };
  // The value that each option was given, by the option's name.
  std::map<std::string, Given, std::less<>> given;
  // Empty unless SOURCE is a config file.
  std::string config_file;

  // The store path of the mount's root.
  std::string root_path() const { return bucket.empty() ? "" : bucket + '/' + url_prefix; }
  bool read_only() const { return switches.contains("ro"); }
  bool keeps_history() const { return history && !read_only(); }
};

// `source` is a drive pattern, a directory, URLs joined by commas, or a TOML file. No file but that
// one is opened.
Result<SiteConfig> load_source(const std::string& source);

// Checks that no drive of the site and its pools, all of which are in `drives`, lies in another or
// under the mount, or holds one of the daemon's own files.
Result<void> check_added_drives(SiteConfig config, std::span<const std::string> drives);

// What the command line says about a daemon.
struct DaemonRequest {
  enum class Kind {
    kMount,
    kServe,
    // The config file says whether there is a mount.
    kService,
  };

  Kind kind = Kind::kMount;
  std::string source;
  std::string mountpoint;
  // The values of the -o flags.
  std::vector<std::string> options;
  // Where relative paths in the options and in the mountpoint start.
  std::string directory;
  // mount(8) counts a line of fstab as mounted only if the mount table spells the source the same.
  bool show_source_as_given = false;
  // The source was a config file when the daemon started.
  bool rereads_file = false;
  // The daemon is that of `xlfs refill`, which has made the drives ready for a new site.
  bool is_refill = false;
};

// Loads the source, applies the options, and checks that they fit each other and the source.
Result<SiteConfig> load_config(const DaemonRequest& request);

}  // namespace xlfs
