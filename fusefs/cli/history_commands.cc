// The commands of commands.h that concern the versions of a path.

#include "engine/base/time_format.h"
#include "fusefs/cli/commands.h"
#include "fusefs/cli/site_client.h"
#include "fusefs/config/quantities.h"
#include "fusefs/host/terminal.h"

namespace xlfs {
namespace {

std::string notes_on(const Json& version) {
  std::string notes;
  const auto add = [&notes](std::string_view note) {
    notes += concat(notes.empty() ? "" : ", ", note);
  };
  if (version.at("current")) add("current");
  if (version.value("stranded", false)) add("stranded");
  if (version.at("checkpoint")) add("still open");
  if (const Json& state = version.at("replication"); !state.is_null()) {
    add(to_lower(state.get<std::string>()));
  }
  return notes;
}

std::string describe_restore(const Json& counts) {
  return concat(format_count(counts.at("files_restored"), "file"), " restored, ",
                counts.at("files_deleted").dump(), " deleted");
}

Result<Json> restore(SitePath& place, const RestoreRequest& request, bool dry_run,
                     const std::function<void(const Json&)>& on_name = {}) {
  http::Query query = {{"path", place.path}};
  if (request.version.empty()) {
    query["at"] = request.time;
  } else {
    query["version"] = request.version;
  }
  if (place.site.is_ordinary_user()) {
    if (dry_run || request.into)
      return Error(ErrorCode::kAccessDenied,
                   "--dry-run and --to need root; look at or copy from .at/ instead");
    return place.site.post("own/restore", std::move(query));
  }
  if (request.version.empty()) query["dry_run"] = dry_run ? "true" : "false";
  if (request.into) query["to"] = *request.into;
  if (on_name) query["names"] = "true";
  ProgressLine progress;
  const auto show = [&](const Json& counts) {
    if (!on_name) progress.show(concat(dry_run ? "Counting: " : "", describe_restore(counts)));
  };
  return place.site.follow("restore", std::move(query), show, on_name);
}

// Gives the directory of --to as a path below the root of the site that holds `place`.
Result<std::string> target_below_root(const Target& target, SitePath& place,
                                      const std::string& directory) {
  auto into = connect_for_path(target, directory);
  // A mount of a URL has no id, but its process tells it from others.
  const auto identity_of = [](SiteClient& site) -> Result<Json> {
    const Json status = XLFS_TRY(site.get("status"));
    return status.at(status.contains("remote") ? "pid" : "deployment_id");
  };
  if (into && XLFS_TRY(identity_of(into->site)) == XLFS_TRY(identity_of(place.site)))
    return into->path;
  return invalid(
      directory,
      " is not on the same site; to restore elsewhere, copy from .at/ with cp -a or rsync");
}

void print_difference(const Json& item) {
  const std::string change = text(item.at("change"));
  std::string line = concat(change, std::string(9 - change.size(), ' '));
  if (!item.at("old_path").is_null()) line += text(item.at("old_path")) + " -> ";
  line += text(item.at("path"));
  if (change == "renamed" && item.at("new_content")) line += " (and changed)";
  if (!item.at("new_content") && item.at("new_attributes")) line += " (attributes)";
  if (!item.at("cause").is_null()) line += ": " + text(item.at("cause"));
  print_line(line);
}

}  // namespace

Result<void> run_versions(const Target& target, const std::string& path, Manner manner) {
  SitePath place = XLFS_TRY(connect_for_path(target, path));
  const Json reply = XLFS_TRY(place.site.get(
      place.site.is_ordinary_user() ? "own/versions" : "versions", {{"path", place.path}}));
  if (print_as_json(manner, reply)) return {};
  std::vector<std::vector<std::string>> rows = {{"VERSION", "TIME", "SIZE", ""}};
  for (const Json& version : reply.at("versions")) {
    rows.push_back(
        {version.at("version_id"), version.at("time"),
         version.at("delete_marker") ? "deleted" : format_bytes(version.at("size_bytes")),
         notes_on(version)});
  }
  print_table(rows);
  return {};
}

Result<void> run_restore(const Target& target, const RestoreRequest& given, Manner manner) {
  SitePath place = XLFS_TRY(connect_for_path(target, given.path));
  RestoreRequest request = given;
  if (given.into && !place.site.is_ordinary_user())
    request.into = XLFS_TRY(target_below_root(target, place, *given.into));
  // Only a tree that is restored in place loses anything, so only that asks.
  if (request.version.empty() && !request.dry_run && !manner.yes && !request.into &&
      !place.site.is_ordinary_user()) {
    XLFS_TRY(check_can_ask("restore --at"));
    const Json plan = XLFS_TRY(restore(place, request, true));
    XLFS_TRY(confirm(concat("Restore ", request.path, " to ", request.time, ", with ",
                            describe_restore(plan), "? What is there now stays in the history.")));
  }

  Json names = Json::array();
  const std::function<void(const Json&)> on_name = [&](const Json& item) {
    manner.json ? names.push_back(item)
                : print_line(concat("Would ", text(item.at("action")), ' ', text(item.at("path"))));
  };
  Json report =
      XLFS_TRY(restore(place, request, request.dry_run, request.dry_run ? on_name : nullptr));
  if (request.dry_run) report["changes"] = std::move(names);
  if (!print_as_json(manner, report)) {
    for (const Json& path : report.at("unknown")) {
      print_line(concat("Left as it is: ", path.get<std::string>()));
    }
    if (const std::string moment = report.value("moment", "");
        parse_rfc3339(request.time) && parse_rfc3339(moment) != parse_rfc3339(request.time)) {
      print_line(concat("The last whole state before that time is of ", moment, '.'));
    }
    print_line(concat(request.dry_run ? "Dry run: " : "", describe_restore(report), '.'));
  }
  if (report.at("files_unknown") == 0) return {};
  const std::string whole = text(report.value("last_whole_cut", Json()));
  return Error(ErrorCode::kNotFound, "the history of ",
               format_count(report.at("files_unknown"), "file"),
               " does not reach back to that time, or lacks that state; see `xlfs versions` "
               "for what is kept",
               whole.empty() ? "" : ". The last cut that lacks nothing is ", whole);
}

Result<void> run_purge(const Target& target, const std::string& path,
                       std::chrono::milliseconds older_than, bool dry_run, Manner manner) {
  SitePath place = XLFS_TRY(connect_for_path(target, path));
  const http::Query query = {{"path", place.path},
                             {"older_than", concat(older_than.count(), "ms")}};
  XLFS_TRY(ask(
      {.yes = manner.yes || dry_run}, "purge",
      concat(
          "Delete for ever, here and on every peer that keeps no history of its own, the versions "
          "under ",
          path, " that were replaced or deleted over ", format_duration(older_than), " ago?")));

  Json names = Json::array();
  const auto on_name = [&](const Json& item) {
    manner.json ? names.push_back(item)
                : print_line(concat("Would remove ", text(item.at("version_id")), " of ",
                                    text(item.at("path"))));
  };
  Json report = XLFS_TRY([&] {
    if (dry_run) return place.site.list("purge", query, on_name);
    const auto start = steady_now();
    const ProgressLine progress([start] {
      const auto elapsed = steady_now() - start;
      return concat("Purging, for ",
                    format_duration(std::chrono::floor<std::chrono::seconds>(elapsed)));
    });
    return place.site.post("purge", query);
  }());
  if (dry_run) report["versions"] = std::move(names);
  if (print_as_json(manner, report)) return {};
  print_line(concat(dry_run ? "Dry run: would remove " : "Removed ",
                    format_count(report.at("versions_removed"), "version"), " (",
                    format_bytes(report.at("bytes_removed")), ") and ",
                    format_count(report.at("delete_markers_removed"), "delete marker"), '.'));
  const uint64_t in_snapshots = report.value("versions_in_snapshots", uint64_t{0});
  if (in_snapshots != 0)
    print_line(concat("Kept ", format_count(in_snapshots, "version"), " that a snapshot shows."));
  if (report.at("versions_kept") != in_snapshots) {
    print_line(concat(
        "Kept ", format_count(report.at("versions_kept").get<uint64_t>() - in_snapshots, "version"),
        " that a peer is still owed, a lock holds or a conflict needs."));
  }
  for (const Json& peer : report.value("still_held_by", Json::array())) {
    print_line(
        concat(text(peer), " still holds its own copies; run this purge there to erase them."));
  }
  return {};
}

Result<void> run_diff(const Target& target, const std::string& path, const std::string& from,
                      const std::optional<std::string>& to, Manner manner) {
  SitePath place = XLFS_TRY(connect_for_path(target, path));
  http::Query query = {{"path", place.path}, {"from", from}};
  if (to) query["to"] = *to;
  Json changes = Json::array();
  Json report = XLFS_TRY(place.site.list("diff", std::move(query), [&](const Json& item) {
    manner.json ? changes.push_back(item) : print_difference(item);
  }));
  report["changes"] = std::move(changes);
  const Json& counts = report.at("counts");
  if (!print_as_json(manner, report)) {
    print_line(concat(counts.at("added").dump(), " added, ", counts.at("changed").dump(),
                      " changed, ", counts.at("renamed").dump(), " renamed, ",
                      counts.at("removed").dump(), " removed."));
  }
  if (counts.at("unknown") == 0) return {};
  return Error(ErrorCode::kNotFound, "the state of ", format_count(counts.at("unknown"), "path"),
               " is not known at one of the two points, so the list may be incomplete");
}

Result<void> check_names_moment(const Target& target, const std::string& path,
                                std::string_view word) {
  SitePath place = XLFS_TRY(connect_for_path(target, path));
  // The daemon will check it, since this user may not see the status.
  if (place.site.is_ordinary_user()) return {};
  const Json status = XLFS_TRY(place.site.get("status"));
  if (status.contains("remote")) return Error(ErrorCode::kNotFound, "a mount of a URL has none");
  std::string names;
  for (const Json& source : status.at("inbound")) {
    const std::string name = text(source.at("name"));
    if (word == name || word.starts_with(name + '@')) return {};
    names += concat(names.empty() ? "" : ", ", name);
  }
  for (const Json all = XLFS_TRY(place.site.list("snapshots", {{"sizes", "false"}}, {}));
       const Json& snapshot : all.at("snapshots")) {
    if (word == text(snapshot.at("name")) || word == "snapshots/" + text(snapshot.at("name")))
      return {};
  }
  return Error(ErrorCode::kNotFound, "the site has ", names.empty() ? "none" : names);
}

}  // namespace xlfs
