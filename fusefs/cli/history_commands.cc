// The commands of commands.h that concern the versions of a path.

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

Result<Json> restore(SitePath& place, const RestoreRequest& request, bool dry_run) {
  http::Query query = {{"path", place.path}};
  if (request.version.empty()) {
    query["at"] = request.time;
    query["dry_run"] = dry_run ? "true" : "false";
  } else {
    query["version"] = request.version;
  }
  ProgressLine progress;
  return place.site.follow("restore", std::move(query), [&](const Json& counts) {
    progress.show(concat(dry_run ? "Counting: " : "", describe_restore(counts)));
  });
}

}  // namespace

Result<void> run_versions(const Target& target, const std::string& path, Manner manner) {
  SitePath place = XLFS_TRY(connect_for_path(target, path));
  const Json reply = XLFS_TRY(place.site.get("versions", {{"path", place.path}}));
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

Result<void> run_restore(const Target& target, const RestoreRequest& request, Manner manner) {
  SitePath place = XLFS_TRY(connect_for_path(target, request.path));
  // Restoring a version deletes nothing, so only a restore to a time asks.
  if (request.version.empty() && !request.dry_run && !manner.yes) {
    XLFS_TRY(check_can_ask("restore --at"));
    const Json plan = XLFS_TRY(restore(place, request, true));
    XLFS_TRY(confirm(concat("Restore ", request.path, " to ", request.time, ", with ",
                            describe_restore(plan), "? What is there now stays in the history.")));
  }

  const Json report = XLFS_TRY(restore(place, request, request.dry_run));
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
                       std::chrono::milliseconds older_than, Manner manner) {
  SitePath place = XLFS_TRY(connect_for_path(target, path));
  XLFS_TRY(ask(
      manner, "purge",
      concat(
          "Delete for ever, here and on every peer that keeps no history of its own, the versions "
          "under ",
          path, " that were replaced or deleted over ", format_duration(older_than), " ago?")));

  const Json report = XLFS_TRY([&] {
    const auto start = steady_now();
    const ProgressLine progress([start] {
      const auto elapsed = steady_now() - start;
      return concat("Purging, for ",
                    format_duration(std::chrono::floor<std::chrono::seconds>(elapsed)));
    });
    return place.site.post(
        "purge", {{"path", place.path}, {"older_than", concat(older_than.count(), "ms")}});
  }());
  if (print_as_json(manner, report)) return {};
  print_line(concat("Removed ", format_count(report.at("versions_removed"), "version"), " (",
                    format_bytes(report.at("bytes_removed")), ") and ",
                    format_count(report.at("delete_markers_removed"), "delete marker"), '.'));
  if (report.at("versions_kept") != 0) {
    print_line(concat("Kept ", format_count(report.at("versions_kept"), "version"),
                      " that a peer is still owed, a lock holds or a conflict needs."));
  }
  for (const Json& peer : report.value("still_held_by", Json::array())) {
    print_line(
        concat(text(peer), " still holds its own copies; run this purge there to erase them."));
  }
  return {};
}

}  // namespace xlfs
