#include "fusefs/admin/admin_routes.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/base/time_format.h"
#include "engine/meta/version_name.h"
#include "engine/past/shadows.h"
#include "engine/scan/purge.h"
#include "fusefs/admin/dr_report.h"
#include "fusefs/admin/parked_routes.h"
#include "fusefs/admin/peer_routes.h"
#include "fusefs/admin/status_report.h"
#include "fusefs/history/history.h"
#include "peersync/auth/access.h"
#include "peersync/failover/conflicts.h"
#include "peersync/protocol/api_error.h"
#include "peersync/replication/replicator.h"
#include "peersync/state/role.h"

namespace xlfs {
namespace {

Json counts_of(const RestoreReport& report) {
  return {{"files_restored", report.files_restored},
          {"files_deleted", report.files_deleted},
          {"directories_changed", report.directories_changed},
          {"files_unknown", report.files_unknown}};
}

Json counts_of(const HealCounts& counts) {
  return {{"keys_checked", counts.keys_checked},
          {"keys_healed", counts.keys_healed},
          {"bytes_healed", counts.bytes_healed},
          {"debris_removed", counts.debris_removed},
          {"versions_lost", counts.versions_lost}};
}

Json describe(const RestoreReport& report) {
  Json result = counts_of(report);
  result["unknown"] = report.unknown;
  return result;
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

History history_of(const SiteParts& parts) {
  return {parts.store, parts.volume.fence(), parts.inodes, parts.clock};
}

AdminReply on_status(const SiteParts& parts, const http::Request&, std::string_view) {
  return json_response(status_report(parts));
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

Result<KeyScope> locate(const SiteParts& parts, const http::Request& request) {
  if (!request.query.contains("path")) return invalid("the parameter path is missing");
  return parts.volume.locate(request.parameter("path"));
}

Result<void> check_writable(const SiteParts& parts) {
  if (!parts.config.read_only()) return parts.store.check_write({});
  return Error(ErrorCode::kReadOnly, "the site is mounted read-only; mount it without ro");
}

AdminReply on_versions(const SiteParts& parts, const http::Request& request, std::string_view) {
  const KeyScope place = XLFS_TRY(locate(parts, request));
  Json list = Json::array();
  bool has_current = false;
  for (const ObjectVersion& version : XLFS_TRY(history_of(parts).versions(place))) {
    const std::string_view etag = value_of(version.user, keys::kEtag);
    const std::string_view origin = value_of(version.system, keys::kOrigin);
    const std::string_view state = parts.service.replicator().replication_state(
        place.bucket, key_holding(place.key, version), version);
    const bool is_shadowed = !key_holding("", version).empty();
    list.push_back({{"version_id", version_name(version.id)},
                    {"time", format_rfc3339(version.stamp)},
                    {"current", !is_shadowed && !std::exchange(has_current, true)},
                    {"stranded", version.system.contains(keys::kStrandedBy)},
                    {"delete_marker", version.delete_marker},
                    {"checkpoint", version.system.contains(keys::kCheckpoint)},
                    {"size_bytes", version.size_bytes},
                    {"etag", or_null(etag)},
                    {"origin", or_null(origin)},
                    {"replication", or_null(state)}});
  }
  return reply_with({{"bucket", place.bucket}, {"key", place.key}, {"versions", std::move(list)}});
}

// Restoring a version resolves the file's conflict, but only as far as it was visible beforehand.
Result<RestoreReport> restore_version(const SiteParts& parts, const KeyScope& file,
                                      const VersionId& id) {
  Conflicts& conflicts = parts.service.conflicts();
  auto found = conflicts.of(file.bucket, file.key);
  const Conflict conflict = found.is(ErrorCode::kCorrupt) ? Conflict() : XLFS_TRY(found);
  RestoreReport report = XLFS_TRY(history_of(parts).restore_version(file, id));
  XLFS_TRY(conflicts.resolve(conflict));
  return report;
}

AdminReply on_restore(const SiteParts& parts, const http::Request& request, std::string_view) {
  const bool dry_run = XLFS_TRY(flag(request, "dry_run"));
  if (!dry_run) XLFS_TRY(check_writable(parts));
  const KeyScope place = XLFS_TRY(locate(parts, request));
  // The cut gives open files a version, so that whatever the restore replaces is in the history.
  XLFS_TRY(cut(parts, request));

  if (request.query.contains("version")) {
    if (dry_run || request.query.contains("at")) return invalid("version excludes at and dry_run");
    const std::string_view text = request.parameter("version");
    const std::optional<Uuid> id = text == "null" ? Uuid() : Uuid::parse(text);
    if (!id) return invalid("'", text, "' is not a version id; see `xlfs versions`");
    return ProgressStream::reply(request, [&parts, place, id](ProgressStream&) -> Result<Json> {
      return describe(XLFS_TRY(restore_version(parts, place, VersionId{*id})));
    });
  }

  const HistoryView asked = XLFS_TRY(parts.volume.past(request.parameter("at")));
  const auto work = [&parts, place, asked, dry_run](ProgressStream& stream) -> Result<Json> {
    const auto progress = [&stream](const RestoreReport& report) -> Result<void> {
      stream.progress([&report] { return counts_of(report); });
      if (!stream.abandoned()) return {};
      return Error(ErrorCode::kUnavailable, "the restore was interrupted; run it again");
    };
    const auto view_at = [&parts](Timestamp time) {
      return parts.volume.past(format_rfc3339(time));
    };
    const HistoryView view =
        parts.store.keeps_history()
            ? XLFS_TRY(history_of(parts).kept_view(place, asked, view_at, {dry_run, progress}))
            : asked;
    Json result =
        describe(XLFS_TRY(history_of(parts).restore_tree(place, view, {dry_run, progress})));
    result["moment"] = view.describe();
    result["last_whole_cut"] = or_null(view.last_whole_cut());
    return result;
  };
  return ProgressStream::reply(request, work);
}

AdminReply on_purge(const SiteParts& parts, const http::Request& request, std::string_view) {
  // A passive site may erase its own copies.
  if (parts.config.read_only()) XLFS_TRY(check_writable(parts));
  const auto age = XLFS_TRY(parse_duration(request.parameter("older_than")));
  const KeyScope place = XLFS_TRY(locate(parts, request));
  PurgeCounts total;
  for (const KeyScope& scope : XLFS_TRY(history_of(parts).scopes_of(place))) {
    // A version whose file was just removed is not old until the removal is stored.
    XLFS_TRY(parts.volume.fence().settle(scope));
    const PurgeCounts counts =
        XLFS_TRY(purge(parts.store, parts.clock, scope, age, request.abandoned));
    total.versions += counts.versions;
    total.delete_markers += counts.delete_markers;
    total.bytes += counts.bytes;
    total.kept += counts.kept;
  }
  Json holders = Json::array();
  const bool is_passive = parts.service.role().role() == Role::kPassive;
  for (const PeerStatus& peer : parts.service.replicator().statuses()) {
    if (is_passive || peer.keeps_history) holders.push_back(peer.name);
  }
  return reply_with({{"versions_removed", total.versions},
                     {"delete_markers_removed", total.delete_markers},
                     {"bytes_removed", total.bytes},
                     {"versions_kept", total.kept},
                     {"still_held_by", std::move(holders)}});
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
    return describe(report);
  });
}

}  // namespace

AdminRoutes::AdminRoutes(const SiteParts& parts) : parts_(parts) {
  using Handler = AdminReply (*)(const SiteParts&, const http::Request&, std::string_view body);
  const auto add = [this](const char* method, std::string_view name, std::string_view action,
                          Handler handler, std::vector<std::string_view> parameters = {}) {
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
    parts_.service.add_admin_route(
        {method, concat(kOwnAdminPrefix, '/', name), checked, action, !is_harmless});
  };
  using actions::kAdminister;
  add("GET", "status", actions::kServerInfo, on_status);
  add("GET", "report", actions::kServerInfo, on_report, {"rpo"});
  add("POST", "sync", kAdminister, on_sync, {"peers", "timeout"});
  add("GET", "versions", kAdminister, on_versions, {"path"});
  add("POST", "restore", kAdminister, on_restore, {"path", "version", "at", "dry_run"});
  add("POST", "purge", kAdminister, on_purge, {"path", "older_than"});
  add("POST", "heal", "admin:Heal", on_heal, {"deep"});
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
