#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/result.h"
#include "fusefs/cli/manner.h"
#include "fusefs/config/site_config.h"
#include "fusefs/host/mount_table.h"

// The commands that talk to a running daemon. Each prints its own output, but not its error.
namespace xlfs {

class SiteClient;

// How to reach the daemon.
struct Target {
  // A path on a mount, a config file, the drives or a URL. May be empty if the command has a PATH.
  std::string site;
  // For a URL. If it is empty, the credentials come from the environment.
  std::string credentials_file;
};

struct NewPeer {
  std::string name;
  std::string url;
  std::string credentials_file;
  std::string own_name;
  std::string own_url;
  // Empty for async.
  std::string mode;
};

// A field that is empty leaves that setting as it is.
struct PeerChange {
  std::string name;
  std::string mode;
  std::string url;
  std::optional<uint64_t> bandwidth_bytes_per_s;
};

struct RefillRequest {
  // The lost site's drives or config file, and the values of its -o flags.
  std::string source;
  std::vector<std::string> options;
  // Of the peer.
  std::string url;
  std::string peer_credentials_file;
  // What the peer calls the lost site. It is needed only if no drive is left.
  std::string name;
};

struct RestoreRequest {
  std::string path;
  // Either `version` or `time` is empty. The time may be the name of a peer or a snapshot.
  std::string version;
  std::string time;
  bool dry_run = false;
  // The directory to restore into, if it is another.
  std::optional<std::string> into;
};

struct BackupRequest {
  // The words after `xlfs backup`.
  std::string verb;
  std::string name;
  std::string url;
  // How to reach the store, as for a mount of a URL.
  std::string profile;
  std::string region;
  std::string addressing = "auto";
  std::string ca_file;
  std::string kms_key_file;
  // For add.
  std::vector<std::string> buckets;
  uint64_t bandwidth_bytes_per_s = 0;
  // For restore.
  std::string directory;
  std::string snapshot;
  std::string path;
  bool overwrites = false;
  std::string customer_keys_file;
  // For prune.
  std::string keep;
  bool dry_run = false;
};

struct TablesRequest {
  // The words after `xlfs tables`, such as "status" or "resync open".
  std::string verb;
  std::string warehouse;
  bool upgrade_existing = false;
  bool preserve_bucket = false;
};

struct PoolRequest {
  Target target;
  // As the user wrote them.
  std::string drives;
  std::optional<std::string> parity;
  bool waits = false;
  bool cancels = false;
};

struct QuotaRequest {
  // The word after `xlfs quota`.
  std::string verb;
  std::string path;
  // Names or numbers.
  std::optional<std::string> user;
  std::optional<std::string> group;
  std::optional<uint64_t> size_bytes;
  std::optional<uint64_t> files;
};

// With `watch_every`, shows the status again and again until the output is closed.
Result<void> show_status(const Target& target, std::optional<std::chrono::milliseconds> watch_every,
                         Manner manner);
// Prints one line, and gives the exit status of a Nagios plugin.
int check_status(const Target& target, std::optional<std::chrono::milliseconds> max_rpo);
Result<void> run_report(SiteClient& site, std::optional<std::chrono::milliseconds> target_rpo,
                        Manner manner);

Result<void> run_sync(SiteClient& site, bool peers,
                      std::optional<std::chrono::milliseconds> timeout);
Result<void> run_heal(SiteClient& site, bool deep, Manner manner);
// Call this before any thread is started.
Result<void> run_refill(const RefillRequest& request, Manner manner);
// Unmounts, and waits for the daemon's last flush.
Result<void> run_umount(const std::string& mountpoint, UnmountFlags flags);
Result<void> run_restart(const std::string& site, bool passes_environment);

Result<void> run_usage(const Target& target, const std::string& path,
                       const std::optional<std::string>& by, Manner manner);
Result<void> run_quota(const Target& target, const QuotaRequest& request, Manner manner);
Result<void> run_top(const Target& target, std::chrono::milliseconds interval, bool once,
                     Manner manner);

Result<void> run_peer_add(const Target& target, const NewPeer& peer);
Result<void> run_peer_set(SiteClient& site, const PeerChange& change);
Result<void> run_peer_remove(SiteClient& site, const std::string& name, Manner manner);
Result<void> run_peer_forget(SiteClient& site, const std::string& name, Manner manner);
Result<void> run_peer_renew(SiteClient& site, const std::string& name);
Result<void> run_peer_resync(SiteClient& site, const std::string& name, bool cancel);
Result<void> run_peer_verify(SiteClient& site, const std::string& name, bool deep, Manner manner);

Result<void> run_owed(SiteClient& site, bool inbound, Manner manner);
Result<void> run_conflicts(SiteClient& site, Manner manner);
Result<void> run_resolve_conflicts(SiteClient& site, Manner manner);
Result<void> run_role(const Target& target, const std::string& role, bool takes_over,
                      Manner manner);

Result<void> run_pool_list(SiteClient& site, Manner manner);
Result<void> run_pool_add(const PoolRequest& request);
Result<void> run_pool_drain(const PoolRequest& request, Manner manner);
// `xlfs check` of drives, rather than of a config file.
Result<void> run_check_drives(const DaemonRequest& request, Manner manner);

Result<void> run_parked(SiteClient& site, Manner manner);
Result<void> run_parked_retry(SiteClient& site, const std::string& path);
Result<void> run_parked_discard(SiteClient& site, const std::string& path, Manner manner);

Result<void> run_versions(const Target& target, const std::string& path, Manner manner);
Result<void> run_restore(const Target& target, const RestoreRequest& request, Manner manner);
Result<void> run_purge(const Target& target, const std::string& path,
                       std::chrono::milliseconds older_than, bool dry_run, Manner manner);
Result<void> run_diff(const Target& target, const std::string& path, const std::string& from,
                      const std::optional<std::string>& to, Manner manner);
// Fails unless `word` names a snapshot of the site that holds `path`, a present or removed peer, or
// a cut of one.
Result<void> check_names_moment(const Target& target, const std::string& path,
                                std::string_view word);

Result<void> run_snapshot_create(SiteClient& site, const std::optional<std::string>& name,
                                 std::optional<std::chrono::milliseconds> lock, Manner manner);
Result<void> run_snapshot_list(SiteClient& site, Manner manner);
Result<void> run_snapshot_lock(SiteClient& site, const std::string& name,
                               std::chrono::milliseconds lock, Manner manner);
Result<void> run_snapshot_delete(SiteClient& site, const std::string& name, Manner manner);
Result<void> run_dismiss_burst(SiteClient& site);
// Gives the program's exit status.
Result<int> run_drill(const Target& target, const std::string& when,
                      const std::vector<std::string>& program);

// The commands of `xlfs backup` that ask a site, and those that go to a store's URL by themselves.
Result<void> run_backup_on_site(SiteClient& site, const BackupRequest& request, Manner manner);
Result<void> run_backup_on_store(const BackupRequest& request, Manner manner);

Result<void> run_tables(SiteClient& site, const TablesRequest& request, Manner manner);

}  // namespace xlfs
