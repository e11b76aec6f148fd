// The commands of commands.h that concern a whole site.

#include <unistd.h>

#include "fusefs/cli/commands.h"
#include "fusefs/cli/site_client.h"
#include "fusefs/cli/status_screen.h"
#include "fusefs/config/options.h"
#include "fusefs/config/quantities.h"
#include "fusefs/host/environment.h"
#include "fusefs/host/terminal.h"

namespace xlfs {
namespace {

// How much longer than its own timeout a daemon may take to say that it has timed out.
constexpr auto kReplyGrace = 3s;
// A daemon that has not begun to stop this long after an unmount still has a mount somewhere.
constexpr auto kStopPatience = 2s;

std::string describe_wait(SiteClient& site, bool with_peers) try {
  const Result<Json> status = site.get("status");
  if (!status) return status.error().message;
  if (with_peers) {
    for (const Json& peer : status->at("peers")) {
      if (peer.at("caught_up")) continue;
      return concat("Peer ", text(peer.at("name")), peer.at("online") ? "" : " is offline", ": ",
                    describe_backlog(*status, peer));
    }
  }
  return concat("Unsettled: ", describe_unsettled(*status));
} catch (const Json::exception&) {
  return "Waiting";
}

std::string describe_heal(const Json& counts) {
  return concat("Checked ", format_count(counts.at("keys_checked"), "key"), ", healed ",
                counts.at("keys_healed").dump(), " (", format_bytes(counts.at("bytes_healed")),
                ")");
}

}  // namespace

Result<void> run_sync(SiteClient& site, bool peers,
                      std::optional<std::chrono::milliseconds> timeout) {
  http::Query query = {{"peers", peers ? "true" : "false"}};
  if (timeout) {
    query["timeout"] = concat(timeout->count(), "ms");
    *timeout += kReplyGrace;
  }
  const ProgressLine progress([&site, peers] { return describe_wait(site, peers); });
  XLFS_TRY(site.post("sync", std::move(query), {}, timeout));
  return {};
}

Result<void> run_heal(SiteClient& site, bool deep, Manner manner) {
  const Json report = XLFS_TRY([&] {
    ProgressLine progress;
    return site.follow("heal", {{"deep", deep ? "true" : "false"}}, [&](const Json& counts) {
      progress.show(concat(describe_heal(counts), ": ", text(counts.at("path"))));
    });
  }());

  if (!print_as_json(manner, report)) {
    for (const Json& drive : report.at("adopted_drives")) print_line("Adopted " + text(drive));
    for (const Json& lost : report.at("lost")) {
      print_line(concat("Lost: ", text(lost.at("bucket")), '/', text(lost.at("key")), ", version ",
                        text(lost.at("version_id")), ": ", text(lost.at("reason"))));
    }
    if (const uint64_t fetched = report.value("versions_fetched", uint64_t{0}); fetched > 0)
      print_line(concat("Fetched ", format_count(fetched, "version"), " from a peer or a backup."));
    print_line(concat(describe_heal(report), ", removed ",
                      format_count(report.at("debris_removed"), "leftover"), '.'));
  }
  if (report.at("versions_lost") != 0) {
    return Error(ErrorCode::kCorrupt, format_count(report.at("versions_lost"), "version"),
                 " cannot be saved; bring drives back, or copy from a peer or a backup");
  }
  if (const Json& unhealed = report.at("unhealed_drives"); !unhealed.empty()) {
    return Error(ErrorCode::kIo, "drive ", text(unhealed.front()),
                 unhealed.size() > 1 ? " and others" : "",
                 " could not be healed; `xlfs status` says why");
  }
  return {};
}

Result<void> run_restart(const std::string& site, bool passes_environment) {
  if (is_url(site))
    return invalid(
        "a daemon is restarted on its own host; give SITE as a mountpoint, config file or drives");
  const ControlSocket control = XLFS_TRY(find_daemon(site));
  if (geteuid() != 0 && geteuid() != control.owner)
    return Error(ErrorCode::kAccessDenied, "only root or its owner may restart ", site);
  const ProgressLine progress([] { return "Restarting"; });
  return request_restart(control,
                         passes_environment ? whole_environment() : std::vector<std::string>());
}

Result<void> run_umount(const std::string& mountpoint, UnmountFlags flags) {
  const std::string path = XLFS_TRY(resolve_path(mountpoint));
  const MountEntry mount = XLFS_TRY(mount_holding(path));
  if (!mount.is_xlfs || mount.mountpoint != path) {
    return invalid(mountpoint, " is not an xlfs mountpoint");
  }
  if (geteuid() != 0 && geteuid() != mount.owner) {
    return Error(ErrorCode::kAccessDenied, "only root or its owner may unmount ", path);
  }
  auto control = find_control_socket(mount);
  auto watcher = control ? ExitWatcher::connect(*control) : control.error();
  if (!watcher && !watcher.is(ErrorCode::kUnavailable)) return watcher.error();
  XLFS_TRY(unmount(path, flags));
  if (!watcher) {
    return Error(ErrorCode::kUnavailable, "unmounted ", path,
                 ", but no daemon confirmed a flush; mount again to replay the journal");
  }

  SiteClient site(*control);
  const ProgressLine progress([] { return "Flushing"; });
  for (;;) {
    if (auto outcome = watcher->wait(kStopPatience)) return *outcome;
    const Result<Json> synced = site.post("sync", {});
    // A daemon that is stopping breaks the call off, and then the watcher gives the outcome.
    if (!site.get("status")) continue;
    if (!synced) return synced.error();
    print_notice("flushed; the daemon runs on, because the file system is still in use elsewhere");
    return {};
  }
}

}  // namespace xlfs
