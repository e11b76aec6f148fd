#include "fusefs/cli/arguments.h"

#include <filesystem>

#include "engine/base/time_format.h"
#include "fusefs/cli/site_client.h"
#include "fusefs/config/options.h"
#include "fusefs/config/peer_mode.h"
#include "fusefs/config/quantities.h"
#include "fusefs/daemon/daemon.h"
#include "fusefs/host/mountpoint.h"
#include "fusefs/host/terminal.h"
#include "fusefs/host/withheld_options.h"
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

Result<Command> choose_for_daemon(const std::string& verb, const Arguments& given) {
  using enum DaemonRequest::Kind;
  const DaemonRequest request = XLFS_TRY(request_daemon(verb == "mount"   ? kMount
                                                        : verb == "serve" ? kServe
                                                                          : kService,
                                                        given));
  if (verb != "check") {
    return plain([=] { return run_daemon(request, verb == "mount" && !given.foreground); });
  }
  return plain([request]() -> Result<void> {
    XLFS_TRY(check_daemon(request));
    print_line(concat(request.source, " is valid"));
    return {};
  });
}

Result<Command> choose_status(const Arguments& given) {
  const auto duration = XLFS_TRY(duration_of(given));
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
  if (!given.at && request.version.empty()) {
    return invalid("restore needs a VERSION or --at TIME; `xlfs versions` lists both");
  }
  if (given.at && !parse_rfc3339(request.time)) {
    const Result<void> known = check_names_peer(given.target, request.path, request.time);
    if (!known) {
      return invalid("'", request.time, "' is not a time with a zone, such as ",
                     "2026-03-01T18:00Z, nor a peer: ", known.error().message);
    }
  }
  return plain([=] { return run_restore(given.target, request, given.manner); });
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
  if (given.bandwidth) {
    const std::string size = to_lower(trim(*given.bandwidth));
    const auto bytes = parse_bytes(size.substr(0, size.size() - (size.ends_with("/s") ? 2 : 0)));
    if (!bytes) return invalid("--bandwidth: ", bytes.error().message);
    change.bandwidth_bytes_per_s = *bytes;
  }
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
  if (verb == "versions") return plain([=] { return run_versions(target, given.path, manner); });
  if (verb == "role") {
    XLFS_TRY(parse_role(given.role));
    if (given.take_over && given.role != "active")
      return invalid("--take-over goes with the role active");
    return plain([=] { return run_role(target, given.role, given.take_over, manner); });
  }

  const auto duration = XLFS_TRY(duration_of(given));
  if (verb == "sync") return on_site(target, run_sync, given.peers, duration);
  if (verb == "report") {
    if (duration && duration->count() == 0) return invalid("--rpo must be more than 0");
    return on_site(target, run_report, duration, manner);
  }
  invariant(verb == "purge" && duration, "a command was declared but not handled");
  return plain([=, age = *duration] { return run_purge(target, given.path, age, manner); });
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
