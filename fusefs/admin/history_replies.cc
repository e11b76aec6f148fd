#include "fusefs/admin/history_replies.h"

#include "engine/base/time_format.h"
#include "fusefs/mapping/name_escape.h"

namespace xlfs::history_replies {
namespace {

Json counts_of(const RestoreReport& report) {
  return {{"files_restored", report.files_restored},
          {"files_deleted", report.files_deleted},
          {"directories_changed", report.directories_changed},
          {"files_unknown", report.files_unknown}};
}

const char* name_of(Difference::Kind kind) {
  switch (kind) {
    case Difference::Kind::kAdded:
      return "added";
    case Difference::Kind::kChanged:
      return "changed";
    case Difference::Kind::kRenamed:
      return "renamed";
    case Difference::Kind::kRemoved:
      return "removed";
    case Difference::Kind::kUnknown:
      break;
  }
  return "unknown";
}

Json item_for(const SiteConfig& config, const Difference& difference) {
  const auto& version = difference.after ? difference.after : difference.before;
  return {{"change", name_of(difference.kind)},
          {"path", shown_path(config, difference.path)},
          {"old_path",
           difference.old_path.empty() ? Json() : Json(shown_path(config, difference.old_path))},
          {"new_content", difference.has_new_bytes},
          {"new_attributes", difference.has_new_attributes},
          {"size_bytes", version ? version->size_bytes : 0},
          {"cause", or_null(difference.cause)}};
}

}  // namespace

Result<HistoryView> past_view(Volume& volume, const Clock& clock, std::string_view name) {
  HistoryView view = XLFS_TRY(volume.past(name));
  XLFS_TRY(view.check_is_past(clock.now()));
  return view;
}

Json describe(const RestoreReport& report) {
  Json result = counts_of(report);
  result["unknown"] = report.unknown;
  return result;
}

Json describe(const ObjectVersion& version, std::string_view id, bool is_current,
              std::string_view replication) {
  return {{"version_id", id},
          {"time", format_rfc3339(version.stamp)},
          {"current", is_current},
          {"stranded", version.system.contains(keys::kStrandedBy)},
          {"delete_marker", version.delete_marker},
          {"checkpoint", version.system.contains(keys::kCheckpoint)},
          {"size_bytes", version.size_bytes},
          {"etag", or_null(value_of(version.user, keys::kEtag))},
          {"origin", or_null(value_of(version.system, keys::kOrigin))},
          {"replication", or_null(replication)}};
}

Result<std::string> restore_target(const KeyScope& into, bool is_file) {
  const std::string path = store_path_of(into);
  if (into.is_prefix) return path;
  if (is_file) return Error(ErrorCode::kNotDirectory, path, " is not a directory");
  if (is_hashed(last_segment_of(path)))
    return invalid("make a directory with so long a name before restoring into it");
  return path + '/';
}

RestoreOptions streamed_restore(ProgressStream& stream, const SiteConfig& config, bool dry_run,
                                bool gives_names) {
  RestoreOptions options{dry_run, [&stream](const RestoreReport& report) {
                           stream.progress([&report] { return counts_of(report); });
                           return stream.go_on();
                         }};
  if (!gives_names) return options;
  options.on_change = [&](const std::string& path, bool is_deleted) {
    stream.item(
        {{"action", is_deleted ? "delete" : "restore"}, {"path", shown_path(config, path)}});
  };
  return options;
}

Result<Json> stream_differences(
    ProgressStream& stream, const SiteConfig& config, const HistoryView& from,
    const std::optional<HistoryView>& to,
    const std::function<Result<void>(const TreeDiff::Visitor&)>& compare) {
  Json counts = {{"added", 0}, {"changed", 0}, {"renamed", 0}, {"removed", 0}, {"unknown", 0}};
  XLFS_TRY(compare([&](const Difference& difference) {
    Json& count = counts[name_of(difference.kind)];
    count = count.get<uint64_t>() + 1;
    stream.item(item_for(config, difference));
    return Result<void>();
  }));
  return Json{{"from", from.describe()},
              {"to", to ? Json(to->describe()) : Json()},
              {"counts", std::move(counts)}};
}

}  // namespace xlfs::history_replies
