// The commands of commands.h that concern a whole site.

#include <unistd.h>

#include <cmath>

#include "engine/base/text.h"
#include "engine/base/time_format.h"
#include "fusefs/cli/commands.h"
#include "fusefs/cli/quantities.h"
#include "fusefs/cli/site_client.h"
#include "fusefs/cli/terminal.h"

namespace xlfs {
namespace {

// How much longer than its own timeout a daemon may take to say that it has timed out.
constexpr auto kReplyGrace = std::chrono::seconds(3);
// A daemon that has not begun to stop this long after an unmount still has a mount somewhere.
constexpr auto kStopPatience = std::chrono::seconds(2);

// By the daemon's clock.
std::string age(const Json& status, const Json& time) {
  const auto now = parse_rfc3339(text(status.at("time")));
  const auto then = parse_rfc3339(text(time));
  if (!now || !then) return "?";
  return format_duration(std::chrono::duration_cast<std::chrono::milliseconds>(*now - *then));
}

std::string describe_space(const Json& holder) {
  if (holder.at("total_bytes").is_null() || holder.at("total_bytes") == 0) return "";
  return concat(format_bytes(holder.at("free_bytes")), " free of ",
                format_bytes(holder.at("total_bytes")));
}

std::string describe_unsettled(const Json& status) {
  const Json& unsettled = status.at("unsettled");
  if (unsettled.at("files") == 0) return "nothing";
  return concat(format_count(unsettled.at("files"), "file"), ", the oldest for ",
                age(status, unsettled.at("oldest")));
}

std::string describe_backlog(const Json& status, const Json& peer) {
  if (peer.at("caught_up")) return "up to date";
  std::string backlog = concat("owed ", peer.at("walking") ? "at least " : "",
                               format_count(peer.at("owed_count"), "change"), ", ",
                               format_bytes(peer.at("owed_bytes")));
  if (!peer.at("oldest_owed").is_null()) {
    backlog += concat(", the oldest for ", age(status, peer.at("oldest_owed")));
  }
  const uint64_t failed = peer.at("failed_count");
  return failed == 0 ? backlog : concat(backlog, "; ", failed, " failed");
}

std::string describe_scanner(const Json& status) {
  const Json& scanner = status.at("scanner");
  if (scanner.at("scanning")) {
    return concat("scanning, ", format_count(scanner.at("keys_scanned"), "key"), " so far");
  }
  if (scanner.at("last_completed").is_null()) return "waiting";
  return concat("finished ", age(status, scanner.at("last_completed")), " ago");
}

std::string describe_seconds(const Json& seconds) {
  if (seconds.is_null()) return "unknown";
  return format_duration(std::chrono::milliseconds(std::llround(seconds.get<double>() * 1000)));
}

std::string describe_skew(const Json& seconds) {
  if (seconds.is_null()) return "unknown";
  return concat(seconds < 0 ? "-" : "+", describe_seconds(std::abs(seconds.get<double>())));
}

void print_peers(const Json& status) {
  std::vector<std::vector<std::string>> links = {{}, {"PEER", "URL", "STATE", "BACKLOG"}};
  std::vector<std::vector<std::string>> recovery = {
      {}, {"PEER", "MODE", "RPO", "WATERMARK", "SKEW", "LIMIT", "RESYNC"}};
  for (const Json& peer : status.at("peers")) {
    links.push_back({text(peer.at("name")), text(peer.at("url")),
                     peer.at("online") ? "online" : "offline", describe_backlog(status, peer)});
    const Json& limit = peer.at("bandwidth_bytes_per_s");
    const Json& resync = peer.at("resync");
    recovery.push_back(
        {text(peer.at("name")), text(peer.at("mode")), describe_seconds(peer.at("rpo_seconds")),
         peer.at("watermark").is_null() ? "none yet"
                                        : text(peer.at("watermark")).substr(0, 19) + 'Z',
         describe_skew(peer.at("skew_seconds")),
         limit.is_null() ? "none" : format_bytes(limit) + "/s",
         resync.is_null() ? "none"
                          : concat(text(resync.at("state")), ", ",
                                   format_count(resync.at("checked_count"), "version"), " (",
                                   format_bytes(resync.at("checked_bytes")), ")")});
  }
  print_table(links);
  print_table(recovery);
}

void print_status(const Json& status) {
  std::vector<std::vector<std::string>> summary = {{"State:", text(status.at("state"))}};
  for (const Json& problem : status.at("problems")) summary.push_back({"Problem:", text(problem)});
  for (const Json& warning : status.at("warnings")) summary.push_back({"Warning:", text(warning)});
  summary.push_back({"Site:", text(status.at("deployment_id"))});
  summary.push_back({"Role:", text(status.at("role"))});
  if (!status.at("mountpoint").is_null()) {
    const std::string bucket = text(status.at("bucket"));
    summary.push_back(
        {"Mount:", concat(text(status.at("mountpoint")), bucket.empty() ? "" : ", bucket ", bucket,
                          status.at("read_only") ? ", read-only" : "")});
  }
  if (!status.at("port").is_null()) summary.push_back({"Port:", status.at("port").dump()});
  summary.push_back({"Space:", concat(describe_space(status), " (",
                                      format_count(status.at("drives").size(), "drive"),
                                      ", parity ", status.at("parity").dump(), ")")});
  summary.push_back({"Unsettled:", describe_unsettled(status)});
  summary.push_back({"Scanner:", describe_scanner(status)});
  for (const Json& webhook : status.at("webhooks")) {
    summary.push_back({"Webhook:", concat(text(webhook.at("name")), ", ",
                                          format_count(webhook.at("queued"), "event"), " queued, ",
                                          webhook.at("dropped").dump(), " dropped")});
  }
  if (status.at("peers").empty()) summary.push_back({"Peers:", "none"});
  print_table(summary);

  std::vector<std::vector<std::string>> drives = {{}, {"DRIVE", "STATE", "SPACE"}};
  for (const Json& drive : status.at("drives")) {
    drives.push_back({text(drive.at("path")), text(drive.at("state")), describe_space(drive)});
  }
  print_table(drives);

  if (!status.at("peers").empty()) print_peers(status);
}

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

Result<void> run_status(const Target& target, Manner manner) {
  SiteClient site = XLFS_TRY(SiteClient::connect(target.site, target.credentials_file));
  const Json status = XLFS_TRY(site.get("status"));
  manner.json ? print_json(to_text(status, 2)) : print_status(status);
  return {};
}

Result<void> run_sync(const Target& target, bool peers,
                      std::optional<std::chrono::milliseconds> timeout) {
  SiteClient site = XLFS_TRY(SiteClient::connect(target.site, target.credentials_file));
  http::Query query = {{"peers", peers ? "true" : "false"}};
  if (timeout) {
    query["timeout"] = concat(timeout->count(), "ms");
    *timeout += kReplyGrace;
  }
  const ProgressLine progress([&site, peers] { return describe_wait(site, peers); });
  XLFS_TRY(site.post("sync", std::move(query), {}, timeout));
  return {};
}

Result<void> run_heal(const Target& target, bool deep, Manner manner) {
  SiteClient site = XLFS_TRY(SiteClient::connect(target.site, target.credentials_file));
  const Json report = XLFS_TRY([&] {
    ProgressLine progress;
    return site.follow("heal", {{"deep", deep ? "true" : "false"}}, [&](const Json& counts) {
      progress.show(concat(describe_heal(counts), ": ", text(counts.at("path"))));
    });
  }());

  if (manner.json) {
    print_json(to_text(report, 2));
  } else {
    for (const Json& drive : report.at("adopted_drives")) print_line("Adopted " + text(drive));
    for (const Json& lost : report.at("lost")) {
      print_line(concat("Lost: ", text(lost.at("bucket")), '/', text(lost.at("key")), ", version ",
                        text(lost.at("version_id")), ": ", text(lost.at("reason"))));
    }
    print_line(concat(describe_heal(report), ", removed ",
                      format_count(report.at("debris_removed"), "leftover"), '.'));
  }
  if (report.at("versions_lost") != 0) {
    return Error{ErrorCode::kCorrupt,
                 concat(format_count(report.at("versions_lost"), "version"),
                        " cannot be saved; bring drives back, or copy from a peer or a backup")};
  }
  if (const Json& unhealed = report.at("unhealed_drives"); !unhealed.empty()) {
    return Error{ErrorCode::kIo,
                 concat("drive ", text(unhealed.front()), unhealed.size() > 1 ? " and others" : "",
                        " could not be healed; `xlfs status` says why")};
  }
  return {};
}

Result<void> run_umount(const std::string& mountpoint, UnmountFlags flags) {
  const std::string path = XLFS_TRY(resolve_path(mountpoint));
  const MountEntry mount = XLFS_TRY(mount_holding(path));
  if (!mount.is_xlfs || mount.mountpoint != path) {
    return Error{ErrorCode::kInvalidArgument, concat(mountpoint, " is not an xlfs mountpoint")};
  }
  if (geteuid() != 0 && geteuid() != mount.owner) {
    return Error{ErrorCode::kAccessDenied, concat("only root or its owner may unmount ", path)};
  }
  auto control = find_control_socket(mount);
  auto watcher = control ? ExitWatcher::connect(*control) : control.error();
  if (!watcher && !watcher.is(ErrorCode::kUnavailable)) return watcher.error();
  XLFS_TRY(unmount(path, flags));
  if (!watcher) {
    return Error{ErrorCode::kUnavailable,
                 concat("unmounted ", path,
                        ", but no daemon confirmed a flush; mount again to replay the journal")};
  }

  SiteClient site(*control);
  const ProgressLine progress([] { return "Flushing"; });
  for (;;) {
    if (auto outcome = watcher->wait(kStopPatience)) return *outcome;
    const Result<Json> synced = site.post("sync", {});
    // A daemon that is stopping breaks the call off, and then its own word counts.
    if (!site.get("status")) continue;
    if (!synced) return synced.error();
    print_notice("flushed; the daemon runs on, because the file system is still in use elsewhere");
    return {};
  }
}

}  // namespace xlfs
