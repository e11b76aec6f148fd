#include "fusefs/cli/arguments.h"

#include <filesystem>

#include "engine/api/snapshot.h"
#include "engine/base/schedule.h"
#include "engine/base/time_format.h"
#include "fusefs/cli/site_client.h"
#include "fusefs/config/options.h"
#include "fusefs/config/peer_mode.h"
#include "fusefs/config/quantities.h"
#include "fusefs/daemon/daemon.h"
#include "fusefs/host/mountpoint.h"
#include "fusefs/host/terminal.h"
#include "fusefs/host/withheld_options.h"
#include "peersync/remote/s3_client.h"
#include "peersync/state/role.h"

namespace xlfs {
namespace {

constexpr std::chrono::seconds kUsualWatchInterval(2);

// A command whose exit status says only whether it failed.
Command plain(std::function<Result<void>()> work) {
  return [work = std::move(work)]() -> Result<int> {
    XLFS_TRY(work());
    return 0;
  };
}

// A command that connects to the daemon, and then calls `run` with the connection and `arguments`.
Command on_site(const Target& target, auto run, auto... arguments) {
  return plain([=]() -> Result<void> {
    SiteClient site = XLFS_TRY(SiteClient::connect(target));
    return run(site, arguments...);
  });
}

Result<std::optional<std::chrono::milliseconds>> duration_of(const Arguments& given) {
  if (!given.duration) return std::nullopt;
  return std::optional(XLFS_TRY(parse_duration(*given.duration)));
}

// Mistakes in -o are mistakes in usage, whatever the source is.
Result<DaemonRequest> request_daemon(DaemonRequest::Kind kind, const Arguments& given) {
  std::error_code ignored;
  const DaemonRequest request{kind, given.source, given.mountpoint, given.options,
                              std::filesystem::current_path(ignored)};
  SiteConfig scratch;
  for (const std::string& options : given.options) XLFS_TRY(apply_options(scratch, options, {}));
  if (kind == DaemonRequest::Kind::kServe && (scratch.guard || !scratch.switches.empty())) {
    return invalid(scratch.guard ? "guard" : *scratch.switches.begin(),
                   " is an option of `xlfs mount` only");
  }
  return request;
}

bool is_directory(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

Result<Command> choose_for_pool(std::string_view verb, const Arguments& given) {
  if (verb == "list") return on_site(given.target, run_pool_list, given.manner);
  PoolRequest request = given.pool;
  request.target = given.target;
  if (verb == "drain") return plain([=] { return run_pool_drain(request, given.manner); });
  if (request.parity && !parse_integer<uint8_t>(*request.parity))
    return invalid("--parity takes a number of drives");
  return plain([=] { return run_pool_add(request); });
}

Result<Command> choose_for_daemon(const std::string& verb, const Arguments& given) {
  using enum DaemonRequest::Kind;
  const DaemonRequest request = XLFS_TRY(request_daemon(verb == "mount"   ? kMount
                                                        : verb == "serve" ? kServe
                                                                          : kService,
                                                        given));
  if (verb != "check") {
    return plain([=] { return run_daemon(request, verb == "mount" && !given.foreground); });
  }
  if (const auto named = load_source(given.source);
      named && named->config_file.empty() && std::ranges::any_of(named->drives, is_directory)) {
    const DaemonRequest of_drives = XLFS_TRY(request_daemon(kServe, given));
    return plain([=] { return run_check_drives(of_drives, given.manner); });
  }
  if (!given.options.empty() || given.manner.json)
    return invalid("-o and --json go with drives, and ", given.source, " names none that exist");
  return plain([request]() -> Result<void> {
    XLFS_TRY(check_daemon(request));
    print_line(concat(request.source, " is valid"));
    return {};
  });
}

Result<Command> choose_status(const Arguments& given) {
  const auto duration = XLFS_TRY(duration_of(given));
  if (given.dismiss_burst) return on_site(given.target, run_dismiss_burst);
  if (given.check) return Command([=] { return check_status(given.target, duration); });
  if (duration && duration->count() == 0) return invalid("--interval must be more than 0");
  std::optional<std::chrono::milliseconds> watch_every;
  if (given.watch) watch_every = duration.value_or(kUsualWatchInterval);
  return plain([=] { return show_status(given.target, watch_every, given.manner); });
}

Result<Command> choose_restore(const Arguments& given) {
  RestoreRequest request = given.restore;
  request.path = given.path;
  request.time = given.at.value_or("");
  request.dry_run = given.dry_run;
  if (!given.at && request.version.empty()) {
    return invalid(
        "restore needs a VERSION or --at WHEN; `xlfs versions` and `xlfs snapshot list` show what "
        "there is");
  }
  if (given.at && !parse_rfc3339(request.time)) {
    const Result<void> known = check_names_moment(given.target, request.path, request.time);
    if (!known) {
      return invalid("'", request.time, "' is not a time with a zone, such as ",
                     "2026-03-01T18:00Z, nor a snapshot, nor a peer: ", known.error().message);
    }
  }
  return plain([=] { return run_restore(given.target, request, given.manner); });
}

Result<uint64_t> parse_bandwidth(std::string_view text) {
  const std::string size = to_lower(trim(text));
  const auto bytes = parse_bytes(size.substr(0, size.size() - (size.ends_with("/s") ? 2 : 0)));
  return bytes ? bytes : invalid("--bandwidth: ", bytes.error().message);
}

Result<Command> choose_for_snapshot(std::string_view verb, const Arguments& given) {
  if (verb == "list") return on_site(given.target, run_snapshot_list, given.manner);
  if (verb == "delete")
    return on_site(given.target, run_snapshot_delete, *given.snapshot, given.manner);
  const auto lock = XLFS_TRY(duration_of(given));
  if (lock && lock->count() == 0) return invalid("a lock must last for more than 0");
  if (verb == "lock")
    return on_site(given.target, run_snapshot_lock, *given.snapshot, *lock, given.manner);
  if (given.snapshot) XLFS_TRY(check_snapshot_name(*given.snapshot));
  return on_site(given.target, run_snapshot_create, given.snapshot, lock, given.manner);
}

Result<Command> choose_for_backup(const std::string& verb, const Arguments& given) {
  BackupRequest request = given.backup;
  request.verb = verb;
  if (given.bandwidth) request.bandwidth_bytes_per_s = XLFS_TRY(parse_bandwidth(*given.bandwidth));
  if (!remote::parse_addressing(request.addressing))
    return invalid("--addressing is auto, path or virtual");
  if (verb == "prune") XLFS_TRY(Schedule::parse(request.keep));
  if (verb == "restore" && (request.directory.empty() || given.at == ""))
    return invalid("DIRECTORY and --at must not be empty");
  request.snapshot = given.at.value_or("");
  // A site's URL has no path, and a backup's has its bucket.
  const std::string& site = given.target.site;
  const bool names_store = is_url(site) && site.find('/', site.find("//") + 2) < site.size() - 1;
  if ((verb == "list" || verb == "verify") && names_store && request.name.empty())
    request.url = site;
  if (verb != "add" && !request.url.empty())
    return plain([=] { return run_backup_on_store(request, given.manner); });
  if (verb == "restore" || verb == "prune") return invalid("URL is empty");
  if (verb == "verify" && request.name.empty())
    return invalid("give a SITE and the backup's NAME, or its URL");
  const BackupRequest unset;
  if (verb != "add" &&
      std::tie(request.profile, request.region, request.addressing, request.ca_file,
               request.kms_key_file) != std::tie(unset.profile, unset.region, unset.addressing,
                                                 unset.ca_file, unset.kms_key_file))
    return invalid(
        "the flags for a store go with its URL; a site uses what `xlfs backup add` was given");
  return on_site(given.target, run_backup_on_site, request, given.manner);
}

Result<Command> choose_for_quota(const std::string& verb, const Arguments& given) {
  QuotaRequest request = given.quota;
  request.verb = verb;
  request.path = given.path;
  if (given.size) request.size_bytes = XLFS_TRY(parse_bytes(*given.size));
  if (given.files) request.files = parse_integer<uint64_t>(*given.files);
  if (given.files && !request.files)
    return invalid("--files: '", *given.files, "' is not a number");
  if (verb == "set" && !given.size && !given.files)
    return invalid("quota set needs --size or --files");
  return plain([=] { return run_quota(given.target, request, given.manner); });
}

Result<Command> choose_for_peer(std::string_view verb, const Arguments& given) {
  const Target& target = given.target;
  const std::string& name = given.peer.name;
  if (verb == "remove") return on_site(target, run_peer_remove, name, given.manner);
  if (verb == "forget") return on_site(target, run_peer_forget, name, given.manner);
  if (verb == "renew") return on_site(target, run_peer_renew, name);
  if (verb == "resync") return on_site(target, run_peer_resync, name, given.cancel);
  if (verb == "verify") return on_site(target, run_peer_verify, name, given.deep, given.manner);
  if (given.mode) XLFS_TRY(parse_peer_mode(*given.mode));
  NewPeer peer = given.peer;
  peer.mode = given.mode.value_or("");
  if (verb == "add") return plain([=] { return run_peer_add(target, peer); });

  PeerChange change{name, peer.mode, peer.url};
  if (given.bandwidth) change.bandwidth_bytes_per_s = XLFS_TRY(parse_bandwidth(*given.bandwidth));
  if (change.mode.empty() && change.url.empty() && !change.bandwidth_bytes_per_s) {
    return invalid("peer set needs --mode, --bandwidth or --url");
  }
  return on_site(target, run_peer_set, change);
}

}  // namespace

Result<Command> choose_command(const std::string& verb, const Arguments& given) {
  if (verb == "mount" || verb == "serve" || verb == "run" || verb == "check") {
    return choose_for_daemon(verb, given);
  }
  if (verb == "umount") return plain([=] { return run_umount(given.mountpoint, given.unmount); });
  if (verb == "unguard") {
    return plain(
        [=]() -> Result<void> { return remove_guard(XLFS_TRY(resolve_path(given.mountpoint))); });
  }
  if (verb == "status") return choose_status(given);
  if (verb == "restore") return choose_restore(given);

  const Target& target = given.target;
  const Manner manner = given.manner;
  const std::string rest = verb.substr(verb.find(' ') + 1);
  if (verb.starts_with("peer ")) return choose_for_peer(rest, given);
  if (verb.starts_with("snapshot ")) return choose_for_snapshot(rest, given);
  if (verb.starts_with("backup ")) return choose_for_backup(rest, given);
  if (verb.starts_with("pool ")) return choose_for_pool(rest, given);
  if (verb.starts_with("quota ")) return choose_for_quota(rest, given);
  if (verb == "restart") return plain([=] { return run_restart(target.site, given.environment); });
  if (verb == "usage") {
    if (given.by && !contains(std::array{"user", "group", "directory"}, *given.by))
      return invalid("--by is user, group or directory");
    return plain([=] { return run_usage(target, given.path, given.by, manner); });
  }
  if (verb == "diff")
    return plain([=] { return run_diff(target, given.path, given.from, given.to, manner); });
  if (verb == "drill") return Command([=] { return run_drill(target, *given.at, given.program); });
  if (verb.starts_with("tables ")) {
    TablesRequest request = given.tables;
    request.verb = rest;
    return on_site(target, run_tables, request, manner);
  }
  if (verb == "conflicts")
    return on_site(target, given.settle ? run_resolve_conflicts : run_conflicts, manner);
  if (verb == "parked retry") return on_site(target, run_parked_retry, given.path);
  if (verb == "parked discard") return on_site(target, run_parked_discard, given.path, manner);
  if (verb == "parked") {
    if (target.site.empty()) return invalid("SITE is required; see `xlfs parked --help`");
    return on_site(target, run_parked, manner);
  }
  if (verb == "owed") return on_site(target, run_owed, given.inbound, manner);
  if (verb == "heal") return on_site(target, run_heal, given.deep, manner);
  if (verb == "refill") {
    if (!is_url(given.refill.url)) return invalid("URL must be the peer's, as in http://HOST:9000");
    return plain([=] { return run_refill(given.refill, manner); });
  }
  if (verb == "versions") return plain([=] { return run_versions(target, given.path, manner); });
  if (verb == "role") {
    XLFS_TRY(parse_role(given.role));
    if (given.take_over && given.role != "active")
      return invalid("--take-over goes with the role active");
    return plain([=] { return run_role(target, given.role, given.take_over, manner); });
  }

  const auto duration = XLFS_TRY(duration_of(given));
  if (verb == "sync") return on_site(target, run_sync, given.peers, duration);
  if (verb == "top") {
    if (duration && (duration->count() == 0 || *duration > 30s))
      return invalid("--interval must be more than 0, and 30s at most");
    return plain([=] {
      return run_top(target, duration.value_or(kUsualWatchInterval), given.once, manner);
    });
  }
  if (verb == "report") {
    if (duration && duration->count() == 0) return invalid("--rpo must be more than 0");
    return on_site(target, run_report, duration, manner);
  }
  invariant(verb == "purge" && duration, "a command was declared but not handled");
  return plain(
      [=, age = *duration] { return run_purge(target, given.path, age, given.dry_run, manner); });
}

Result<Command> choose_mount_helper(const MountHelperCall& call) {
  DaemonRequest request = XLFS_TRY(request_daemon(
      DaemonRequest::Kind::kMount,
      {.source = call.source, .mountpoint = call.mountpoint, .options = call.options}));
  // These go first, so that a nosuid or nodev that mount(8) did pass on overrides them.
  request.options.insert(request.options.begin(), options_withheld_by_mount(call));
  request.show_source_as_given = call.source.starts_with('/');
  if (call.is_fake) return plain([=] { return check_daemon(request); });
  return plain([=] { return run_daemon(request, true); });
}

}  // namespace xlfs
