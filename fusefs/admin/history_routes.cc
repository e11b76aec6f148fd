#include "fusefs/admin/history_routes.h"

#include <algorithm>

#include "engine/base/duration.h"
#include "engine/base/time_format.h"
#include "engine/meta/version_name.h"
#include "engine/past/shadows.h"
#include "engine/scan/purge.h"
#include "fusefs/admin/history_replies.h"
#include "fusefs/history/own_files.h"
#include "fusefs/history/tree_copy.h"
#include "fusefs/mapping/store_path.h"
#include "peersync/failover/conflicts.h"
#include "peersync/state/role.h"

namespace xlfs::history_routes {
namespace {

using history_replies::describe;

History history_of(const SiteParts& parts) {
  return {parts.store, parts.volume.fence(), parts.inodes, parts.clock};
}

http::Response versions_reply(const SiteParts& parts, const KeyScope& place,
                              const std::vector<ObjectVersion>& all) {
  Json list = Json::array();
  bool has_current = false;
  for (const ObjectVersion& version : all) {
    const std::string_view state = parts.service.replicator().replication_state(
        place.bucket, key_holding(place.key, version), version);
    const bool is_shadowed = !key_holding("", version).empty();
    const bool is_current = !is_shadowed && !std::exchange(has_current, true);
    list.push_back(describe(version, version_name(version.id), is_current, state));
  }
  return reply_with({{"bucket", place.bucket}, {"key", place.key}, {"versions", std::move(list)}});
}

Result<VersionId> version_in(const http::Request& request) {
  const std::string_view text = request.parameter("version");
  const std::optional<Uuid> id = text == "null" ? Uuid() : Uuid::parse(text);
  if (!id) return invalid("'", text, "' is not a version id; see `xlfs versions`");
  return VersionId{*id};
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

// `target` is the store path of the directory to restore into, if that is another.
Result<Json> restore_tree(const SiteParts& parts, const KeyScope& place, const HistoryView& asked,
                          const std::optional<std::string>& target, const RestoreOptions& options) {
  const auto view_at = [&parts](Timestamp time) { return parts.volume.past(format_rfc3339(time)); };
  const HistoryView view =
      parts.store.keeps_history()
          ? XLFS_TRY(history_of(parts).kept_view(place, asked, view_at, options))
          : asked;
  Json result =
      describe(XLFS_TRY(target ? copy_past_tree(parts.store, parts.volume.fence(), parts.clock,
                                                store_path_of(place), view, *target, options)
                               : history_of(parts).restore_tree(place, view, options)));
  result["moment"] = view.describe();
  result["last_whole_cut"] = or_null(view.last_whole_cut());
  return result;
}

Result<Json> purge_place(const SiteParts& parts, const http::Request& request,
                         const PurgeOptions& options) {
  const auto age = XLFS_TRY(parse_duration(request.parameter("older_than")));
  const KeyScope place = XLFS_TRY(locate(parts.volume, request));
  parts.service.replicator().write_marks();
  PurgeCounts total;
  for (const KeyScope& scope : XLFS_TRY(history_of(parts).scopes_of(place))) {
    // A version whose file was just removed is not old until the removal is stored.
    XLFS_TRY(parts.volume.fence().settle(scope));
    const PurgeCounts counts = XLFS_TRY(xlfs::purge(parts.store, parts.clock, scope, age, options));
    total.versions += counts.versions;
    total.delete_markers += counts.delete_markers;
    total.bytes += counts.bytes;
    total.kept += counts.kept;
    total.in_snapshots += counts.in_snapshots;
  }
  Json holders = Json::array();
  const bool is_passive = parts.service.role().role() == Role::kPassive;
  for (const PeerStatus& peer : parts.service.replicator().statuses()) {
    if (is_passive || peer.keeps_history) holders.push_back(peer.name);
  }
  return Json{{"versions_removed", total.versions},
              {"delete_markers_removed", total.delete_markers},
              {"bytes_removed", total.bytes},
              {"versions_kept", total.kept},
              {"versions_in_snapshots", total.in_snapshots},
              {"still_held_by", std::move(holders)}};
}

Result<HistoryView> past_view(const SiteParts& parts, std::string_view name) {
  return history_replies::past_view(parts.volume, parts.clock, name);
}

Result<OwnFiles> own_files_of(const SiteParts& parts, const http::Request& request) {
  if (!request.local_uid || request.local_groups.empty() ||
      !parts.config.switches.contains("allow_other"))
    return Error(ErrorCode::kAccessDenied,
                 "only root and the daemon's own user may use this site; try sudo");
  const auto is_member = [groups = request.local_groups](gid_t group) {
    return std::optional(contains(groups, group));
  };
  return OwnFiles(parts.volume, history_of(parts),
                  {.uid = *request.local_uid,
                   .gid = request.local_groups.front(),
                   .has_other_group = is_member});
}

}  // namespace

AdminReply versions(const SiteParts& parts, const http::Request& request, std::string_view) {
  const KeyScope place = XLFS_TRY(locate(parts.volume, request));
  return versions_reply(parts, place, XLFS_TRY(history_of(parts).versions(place)));
}

AdminReply restore(const SiteParts& parts, const http::Request& request, std::string_view) {
  const bool dry_run = XLFS_TRY(flag(request, "dry_run"));
  const bool gives_names = XLFS_TRY(flag(request, "names"));
  if (!dry_run) XLFS_TRY(check_writable(parts));
  const KeyScope place = XLFS_TRY(locate(parts.volume, request));
  // The cut gives open files a version, so that whatever the restore replaces is in the history.
  XLFS_TRY(cut(parts, request));

  if (request.query.contains("version")) {
    if (dry_run || request.query.contains("at") || request.query.contains("to"))
      return invalid("version excludes at, to and dry_run");
    const VersionId id = XLFS_TRY(version_in(request));
    return ProgressStream::reply(request, [&parts, place, id](ProgressStream&) -> Result<Json> {
      return describe(XLFS_TRY(restore_version(parts, place, id)));
    });
  }

  std::optional<std::string> target;
  if (request.query.contains("to")) {
    const KeyScope into = XLFS_TRY(locate(parts.volume, request, "to"));
    const bool is_file =
        !into.is_prefix && XLFS_TRY(TreeState(parts.store, {}).find(store_path_of(into)));
    target = XLFS_TRY(history_replies::restore_target(into, is_file));
  }
  const HistoryView asked = XLFS_TRY(past_view(parts, request.parameter("at")));
  return ProgressStream::reply(request, [=, &parts](ProgressStream& stream) {
    return restore_tree(
        parts, place, asked, target,
        history_replies::streamed_restore(stream, parts.config, dry_run, gives_names));
  });
}

AdminReply purge(const SiteParts& parts, const http::Request& request, std::string_view) {
  // A passive site may erase its own copies.
  XLFS_TRY(check_not_read_only(parts));
  return reply_with(XLFS_TRY(purge_place(parts, request, {request.abandoned})));
}

AdminReply plan_purge(const SiteParts& parts, const http::Request& request, std::string_view) {
  return ProgressStream::reply(request, [&parts, &request](ProgressStream& stream) {
    const auto name = [&](const std::string& path, const ObjectVersion& version) {
      stream.item({{"path", shown_path(parts.config, path)},
                   {"version_id", version_name(version.id)},
                   {"time", format_rfc3339(version.stamp)},
                   {"delete_marker", version.delete_marker},
                   {"size_bytes", version.size_bytes}});
    };
    return purge_place(parts, request, {request.abandoned, name});
  });
}

AdminReply diff(const SiteParts& parts, const http::Request& request, std::string_view) {
  const KeyScope place = XLFS_TRY(locate(parts.volume, request));
  const HistoryView from = XLFS_TRY(past_view(parts, XLFS_TRY(required(request, "from"))));
  std::optional<HistoryView> to;
  if (request.query.contains("to")) {
    to = XLFS_TRY(past_view(parts, request.parameter("to")));
  } else {
    XLFS_TRY(cut(parts, request));
  }
  return ProgressStream::reply(request, [=, &parts](ProgressStream& stream) -> Result<Json> {
    return history_replies::stream_differences(
        stream, parts.config, from, to, [&](const auto& visit) {
          return TreeDiff(parts.store, parts.safeguards.index())
              .run(store_path_of(place), from, to, visit, [&stream] { return stream.go_on(); });
        });
  });
}

AdminReply own_versions(const SiteParts& parts, const http::Request& request, std::string_view) {
  OwnFiles files = XLFS_TRY(own_files_of(parts, request));
  const KeyScope place = XLFS_TRY(files.locate(request.parameter("path")));
  return versions_reply(parts, place, XLFS_TRY(files.versions(place)));
}

AdminReply own_restore(const SiteParts& parts, const http::Request& request, std::string_view) {
  OwnFiles files = XLFS_TRY(own_files_of(parts, request));
  const KeyScope place = XLFS_TRY(files.locate(request.parameter("path")));
  XLFS_TRY(files.versions(place));
  XLFS_TRY(check_writable(parts));
  XLFS_TRY(cut(parts, request));
  VersionId id;
  if (request.query.contains("at")) {
    const HistoryView view = XLFS_TRY(past_view(parts, request.parameter("at")));
    const auto then = XLFS_TRY(TreeState(parts.store, view).find(store_path_of(place)));
    if (!then) return Error(ErrorCode::kNotFound, "the file did not exist at ", view.name());
    id = then->version->id;
  } else {
    id = XLFS_TRY(version_in(request));
  }
  return reply_with(describe(XLFS_TRY(files.restore(place, id))));
}

}  // namespace xlfs::history_routes
