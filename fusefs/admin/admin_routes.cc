#include "fusefs/admin/admin_routes.h"

#include <algorithm>

#include "engine/base/duration.h"
#include "engine/meta/version_name.h"
#include "fusefs/admin/backup_routes.h"
#include "fusefs/admin/dr_report.h"
#include "fusefs/admin/history_routes.h"
#include "fusefs/admin/parked_routes.h"
#include "fusefs/admin/peer_routes.h"
#include "fusefs/admin/pool_routes.h"
#include "fusefs/admin/snapshot_routes.h"
#include "fusefs/admin/status_report.h"
#include "fusefs/admin/usage_routes.h"
#include "peersync/auth/access.h"
#include "peersync/protocol/api_error.h"
#include "peersync/replication/replicator.h"

namespace xlfs {
namespace {

Json counts_of(const HealCounts& counts) {
  return {{"keys_checked", counts.keys_checked},         {"keys_healed", counts.keys_healed},
          {"bytes_healed", counts.bytes_healed},         {"debris_removed", counts.debris_removed},
          {"versions_fetched", counts.versions_fetched}, {"versions_lost", counts.versions_lost}};
}

Json describe(const HealReport& report) {
  Json result = counts_of(report.counts);
  result["adopted_drives"] = report.adopted_drives;
  result["unhealed_drives"] = report.unhealed_drives;
  result["lost"] = Json::array();
  for (const LostVersion& lost : report.lost) {
    result["lost"].push_back({{"bucket", lost.bucket},
                              {"key", lost.key},
                              {"version_id", version_name(lost.version)},
                              {"reason", lost.reason}});
  }
  return result;
}

AdminReply on_status(const SiteParts& parts, const http::Request&, std::string_view) {
  return json_response(status_report(parts));
}

AdminReply on_top(const SiteParts& parts, const http::Request& request, std::string_view) {
  return reply_with(XLFS_TRY(parts.activity.top(request, parts.mount)));
}

AdminReply on_report(const SiteParts& parts, const http::Request& request, std::string_view) {
  std::optional<std::chrono::milliseconds> target_rpo;
  if (request.query.contains("rpo"))
    target_rpo = XLFS_TRY(parse_duration(request.parameter("rpo")));
  return reply_with(XLFS_TRY(dr_report(parts, target_rpo)));
}

AdminReply on_sync(const SiteParts& parts, const http::Request& request, std::string_view) {
  const bool with_peers = XLFS_TRY(flag(request, "peers"));
  const auto deadline = XLFS_TRY(deadline_of(request));
  XLFS_TRY(cut(parts, request, deadline));
  if (const std::vector<ParkedFile> parked = parts.volume.parked(""); !parked.empty()) {
    return Error(ErrorCode::kIo, "some changes cannot be stored yet: ", parked[0].path, ": ",
                 parked[0].cause, "; see `xlfs parked`");
  }
  if (!with_peers) return reply_with();
  Replicator& replicator = parts.service.replicator();
  if (replicator.statuses().empty()) {
    return Error(ErrorCode::kPreconditionFailed,
                 "this site has no peer, so it holds the only copy; see `xlfs peer add`");
  }
  XLFS_TRY(replicator.wait_for(parts.store.last_batch(), deadline, request.abandoned));
  return reply_with();
}

AdminReply on_heal(const SiteParts& parts, const http::Request& request, std::string_view) {
  const bool deep = XLFS_TRY(flag(request, "deep"));
  return ProgressStream::reply(request, [&parts, deep](ProgressStream& stream) -> Result<Json> {
    const auto progress = [&stream](const HealCounts& counts, std::string_view bucket,
                                    std::string_view key) {
      stream.progress([&] {
        Json fields = counts_of(counts);
        fields["path"] = concat(bucket, '/', key);
        return fields;
      });
    };
    const HealReport report = XLFS_TRY(parts.store.heal(
        {.deep = deep, .cancelled = [&stream] { return stream.abandoned(); }}, progress));
    parts.events.note_heal(report.counts, deep);
    if (deep) parts.scrubber.note_deep_heal(report);
    return describe(report);
  });
}

}  // namespace

AdminRoutes::AdminRoutes(const SiteParts& parts) : parts_(parts) {
  using Handler =
      std::function<AdminReply(const SiteParts&, const http::Request&, std::string_view body)>;
  // Stands for the action of a route that any local user may call about files of their own.
  static constexpr std::string_view kOwnerOnly;
  const auto add = [this](const char* method, std::string_view name, std::string_view action,
                          const Handler& handler, std::vector<std::string_view> parameters = {}) {
    const auto checked = [this, handler, parameters = std::move(parameters)](
                             const http::Request& request, std::string_view body) -> AdminReply {
      if (stopping_) return Error(ErrorCode::kUnavailable, "the site is stopping");
      for (const auto& [parameter, value] : request.query) {
        if (contains(parameters, parameter)) continue;
        return invalid("this daemon does not support the parameter '", parameter, "'");
      }
      return handler(parts_, request, body);
    };
    const bool is_harmless = std::string_view(method) == "GET" || name == "sync" ||
                             name == "heal" || name == "peers/verify" || name == "peers/resync";
    const bool is_for_owners = action == kOwnerOnly;
    parts_.service.add_admin_route({.method = method,
                                    .path = concat(kOwnAdminPrefix, '/', name),
                                    .handler = checked,
                                    .action = is_for_owners ? actions::kAdminister : action,
                                    .controls_standby = !is_harmless,
                                    .checks_own_caller = is_for_owners});
  };
  using actions::kAdminister;
  add("GET", "status", actions::kServerInfo, on_status);
  add("GET", "report", actions::kServerInfo, on_report, {"rpo"});
  add("POST", "sync", kAdminister, on_sync, {"peers", "timeout"});
  add("GET", "top", "admin:ServerTrace", on_top, {"interval"});
  add("GET", "usage", "admin:DataUsageInfo", usage_routes::usage, {"path", "by"});
  add("GET", "quotas", "admin:GetBucketQuota", usage_routes::list_quotas, {"path"});
  add("POST", "quotas", "admin:SetBucketQuota", usage_routes::set_quota,
      {"path", "user", "group", "size", "files"});
  add("POST", "quotas/remove", "admin:SetBucketQuota", usage_routes::remove_quota,
      {"path", "user", "group"});
  add("GET", "versions", kAdminister, history_routes::versions, {"path"});
  add("POST", "restore", kAdminister, history_routes::restore,
      {"path", "version", "at", "dry_run", "to", "names"});
  add("POST", "purge", kAdminister, history_routes::purge, {"path", "older_than"});
  add("GET", "purge", kAdminister, history_routes::plan_purge, {"path", "older_than"});
  add("GET", "diff", kAdminister, history_routes::diff, {"path", "from", "to"});
  add("GET", "own/versions", kOwnerOnly, history_routes::own_versions, {"path"});
  add("POST", "own/restore", kOwnerOnly, history_routes::own_restore, {"path", "version", "at"});
  add("GET", "snapshots", actions::kServerInfo, snapshot_routes::list, {"sizes"});
  add("POST", "snapshots", kAdminister, snapshot_routes::create, {"name", "lock"});
  add("POST", "snapshots/lock", kAdminister, snapshot_routes::lock, {"name", "lock"});
  add("POST", "snapshots/delete", kAdminister, snapshot_routes::remove, {"name"});
  add("POST", "burst/dismiss", kAdminister, snapshot_routes::dismiss_burst);
  add("GET", "backups", actions::kServerInfo, backup_routes::list);
  add("POST", "backups", kAdminister, backup_routes::add);
  add("POST", "backups/run", kAdminister, backup_routes::run, {"name"});
  add("POST", "backups/verify", kAdminister, backup_routes::verify, {"name"});
  add("POST", "backups/remove", kAdminister, backup_routes::remove, {"name"});
  add("POST", "drill", kAdminister, std::bind_front(&Drills::run, &drills_), {"at", "program"});
  add("POST", "drill/end", kAdminister, std::bind_front(&Drills::end, &drills_), {"id", "status"});
  add("POST", "heal", "admin:Heal", on_heal, {"deep"});
  add("GET", "pools", actions::kServerInfo, pool_routes::list);
  add("POST", "pools", kAdminister, pool_routes::add, {"parity"});
  add("POST", "pools/drain", kAdminister, pool_routes::drain, {"cancel"});
  add("POST", "peers", actions::kAddSites, peer_routes::add);
  add("POST", "peers/set", actions::kAddSites, peer_routes::set,
      {"name", "mode", "bandwidth", "url"});
  add("POST", "peers/remove", actions::kRemoveSites, peer_routes::remove, {"name", "forget"});
  add("POST", "peers/resync", actions::kResyncSite, peer_routes::resync, {"name", "cancel"});
  add("POST", "peers/verify", kAdminister, peer_routes::verify, {"name", "deep"});
  add("GET", "owed", actions::kSiteInfo, peer_routes::owed, {"inbound"});
  add("GET", "conflicts", actions::kSiteInfo, peer_routes::conflicts);
  add("POST", "role", kAdminister, peer_routes::role, {"role", "take_over"});
  add("POST", "peers/renew", actions::kAddSites, peer_routes::renew, {"name"});
  add("POST", "conflicts/settle", kAdminister, peer_routes::resolve_conflicts);
  add("GET", "parked", actions::kSiteInfo, parked_routes::list);
  add("POST", "parked/retry", kAdminister, parked_routes::retry, {"path"});
  add("POST", "parked/discard", kAdminister, parked_routes::discard, {"path"});
}

}  // namespace xlfs
