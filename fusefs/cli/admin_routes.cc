#include "fusefs/cli/admin_routes.h"

#include <algorithm>

#include "engine/base/text.h"
#include "engine/base/time_format.h"
#include "engine/meta/version_name.h"
#include "engine/metadata_keys.h"
#include "engine/scan/purge.h"
#include "fusefs/cli/json.h"
#include "fusefs/cli/quantities.h"
#include "fusefs/cli/status_report.h"

namespace xlfs {
namespace {

using std::chrono::steady_clock;

constexpr auto kProgressInterval = std::chrono::milliseconds(250);

Error invalid(std::string message) {
  return Error{ErrorCode::kInvalidArgument, std::move(message)};
}

// Anything but a plain yes or no is refused: a misspelt dry_run must not do the real thing.
Result<bool> flag(const http::Request& request, std::string_view name) {
  const std::string_view value = request.parameter(name);
  if (value == "true" || value == "false" || !request.query.contains(name)) return value == "true";
  return invalid(concat(name, " must be true or false"));
}

Json document(const Json& fields) {
  Json whole = {{"format_version", kJsonFormatVersion}};
  whole.update(fields);
  return whole;
}

http::Response reply_with_text(std::string json) {
  http::Response response{.body = std::move(json)};
  response.headers.set("Content-Type", "application/json");
  return response;
}

http::Response reply_with(const Json& fields = Json::object()) {
  return reply_with_text(to_text(document(fields)));
}

// Sends the lines of a long call: {"progress":...} now and then, and {"result":...} or
// {"error":...} at the end.
class ProgressStream {
 public:
  using Work = std::function<Result<Json>(ProgressStream&)>;

  static http::Response reply(const http::Request& request, Work work) {
    http::Response response;
    response.headers.set("Content-Type", "application/x-ndjson");
    response.stream = [&request, work = std::move(work)](const http::Sink& sink) {
      ProgressStream stream(request, sink);
      const Result<Json> result = work(stream);
      return result ? stream.send("result", document(*result))
                    : stream.send("error", result.error().message);
    };
    return response;
  }

  void progress(const std::function<Json()>& describe) {
    if (steady_clock::now() < next_progress_) return;
    next_progress_ = steady_clock::now() + kProgressInterval;
    if (!send("progress", describe())) broken_ = true;
  }

  bool abandoned() const { return broken_ || request_.abandoned(); }

 private:
  ProgressStream(const http::Request& request, const http::Sink& sink)
      : request_(request), sink_(sink) {}

  Result<void> send(const char* kind, const Json& value) const {
    return sink_(to_text(Json::object({{kind, value}})) + '\n');
  }

  const http::Request& request_;
  const http::Sink& sink_;
  steady_clock::time_point next_progress_;
  std::atomic<bool> broken_ = false;
};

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

}  // namespace

AdminRoutes::AdminRoutes(const SiteParts& parts)
    : parts_(parts), history_(parts.store, parts.volume.fence(), parts.inodes, parts.clock) {
  using Handler = Reply (AdminRoutes::*)(const http::Request&, std::string_view);
  const auto add = [this](const char* method, std::string_view name, Handler handler,
                          std::vector<std::string_view> parameters) {
    const auto checked = [this, handler, parameters = std::move(parameters)](
                             const http::Request& request, std::string_view body) -> Reply {
      if (stopping_) return Error{ErrorCode::kUnavailable, "the site is stopping"};
      for (const auto& [parameter, value] : request.query) {
        if (std::find(parameters.begin(), parameters.end(), parameter) != parameters.end())
          continue;
        return invalid(concat("this daemon does not support the parameter '", parameter, "'"));
      }
      return (this->*handler)(request, body);
    };
    parts_.service.add_admin_route({method, concat(kOwnAdminPrefix, '/', name), checked});
  };
  add("GET", "status", &AdminRoutes::status, {});
  add("POST", "sync", &AdminRoutes::sync, {"peers", "timeout"});
  add("POST", "peers", &AdminRoutes::add_peer, {});
  add("GET", "versions", &AdminRoutes::versions, {"path"});
  add("POST", "restore", &AdminRoutes::restore, {"path", "version", "at", "dry_run"});
  add("POST", "purge", &AdminRoutes::purge, {"path", "older_than"});
  add("POST", "heal", &AdminRoutes::heal, {"deep"});
}

AdminRoutes::Reply AdminRoutes::status(const http::Request&, std::string_view) {
  return reply_with_text(
      status_report(parts_, std::max<uint64_t>(lost_in_heal_, lost_in_deep_heal_)));
}

// Volume::sync cannot be cancelled, so it is given ever longer turns, between which the caller or
// the site can give up.
Result<void> AdminRoutes::cut(const http::Request& request,
                              std::optional<steady_clock::time_point> deadline) {
  for (auto turn = std::chrono::seconds(2);; turn *= 2) {
    const auto end =
        std::min(steady_clock::now() + turn, deadline.value_or(steady_clock::time_point::max()));
    Result<void> synced = parts_.volume.sync(end);
    if (!synced.is(ErrorCode::kTimedOut) || steady_clock::now() < end || end == deadline ||
        request.abandoned()) {
      return synced;
    }
  }
}

AdminRoutes::Reply AdminRoutes::sync(const http::Request& request, std::string_view) {
  const bool with_peers = XLFS_TRY(flag(request, "peers"));
  std::optional<steady_clock::time_point> deadline;
  if (request.query.contains("timeout")) {
    deadline = steady_clock::now() + XLFS_TRY(parse_duration(request.parameter("timeout")));
  }
  XLFS_TRY(cut(request, deadline));
  if (!with_peers) return reply_with();
  if (parts_.service.peers().empty()) {
    return Error{ErrorCode::kPreconditionFailed,
                 "this site has no peer, so it holds the only copy; see `xlfs peer add`"};
  }
  XLFS_TRY(parts_.service.wait_for_peers(parts_.store.last_batch(), deadline, request.abandoned));
  return reply_with();
}

AdminRoutes::Reply AdminRoutes::add_peer(const http::Request& request, std::string_view body) {
  PeerRequest peer;
  try {
    const Json fields = Json::parse(body);
    peer = {.name = fields.at("name"),
            .url = fields.at("url"),
            .own_name = fields.value("own_name", ""),
            .own_url = fields.value("own_url", "")};
    if (fields.contains("access_key")) {
      peer.credentials = Credentials{fields.at("access_key"), fields.at("secret_key")};
    }
  } catch (const Json::exception&) {
    // The exception's text may quote the secret.
    return invalid("the body must be a JSON object with the strings name and url");
  }
  XLFS_TRY(cut(request, {}));
  XLFS_TRY(parts_.service.add_peer(peer));
  return reply_with();
}

Result<KeyScope> AdminRoutes::locate(const http::Request& request) {
  if (!request.query.contains("path")) return invalid("the parameter path is missing");
  return parts_.volume.locate(request.parameter("path"));
}

Result<void> AdminRoutes::check_writable() const {
  if (!parts_.config.read_only()) return {};
  return Error{ErrorCode::kReadOnly, "the site is mounted read-only; mount it without ro"};
}

AdminRoutes::Reply AdminRoutes::versions(const http::Request& request, std::string_view) {
  const KeyScope place = XLFS_TRY(locate(request));
  Json list = Json::array();
  for (const ObjectVersion& version : XLFS_TRY(history_.versions(place))) {
    const std::string_view etag = value_of(version.user, keys::kEtag);
    const std::string_view origin = value_of(version.system, keys::kOrigin);
    const std::string_view state =
        parts_.service.replication_state(place.bucket, place.key, version);
    list.push_back({{"version_id", version_name(version.id)},
                    {"time", format_rfc3339(version.stamp)},
                    {"current", list.empty()},
                    {"delete_marker", version.delete_marker},
                    {"checkpoint", version.system.contains(keys::kCheckpoint)},
                    {"size_bytes", version.size_bytes},
                    {"etag", etag.empty() ? Json() : Json(etag)},
                    {"origin", origin.empty() ? Json() : Json(origin)},
                    {"replication", state.empty() ? Json() : Json(state)}});
  }
  return reply_with({{"bucket", place.bucket}, {"key", place.key}, {"versions", std::move(list)}});
}

AdminRoutes::Reply AdminRoutes::restore(const http::Request& request, std::string_view) {
  const bool dry_run = XLFS_TRY(flag(request, "dry_run"));
  if (!dry_run) XLFS_TRY(check_writable());
  const KeyScope place = XLFS_TRY(locate(request));
  // A file that is still open gets a version, so what the restore replaces is in the history.
  XLFS_TRY(cut(request, {}));

  if (request.query.contains("version")) {
    if (dry_run || request.query.contains("at")) return invalid("version excludes at and dry_run");
    const std::string_view text = request.parameter("version");
    const std::optional<Uuid> id = text == "null" ? Uuid() : Uuid::parse(text);
    if (!id) return invalid(concat("'", text, "' is not a version id; see `xlfs versions`"));
    return ProgressStream::reply(request, [this, place, id](ProgressStream&) -> Result<Json> {
      return describe(XLFS_TRY(history_.restore_version(place, VersionId{*id})));
    });
  }

  const std::optional<Timestamp> time = parse_rfc3339(request.parameter("at"));
  if (!time) return invalid("at must be a time such as 2026-03-01T18:00Z");
  const auto work = [this, place, time, dry_run](ProgressStream& stream) -> Result<Json> {
    const auto progress = [&stream](const RestoreReport& report) -> Result<void> {
      stream.progress([&report] { return counts_of(report); });
      if (!stream.abandoned()) return {};
      return Error{ErrorCode::kUnavailable, "the restore was interrupted; run it again"};
    };
    return describe(XLFS_TRY(history_.restore_tree(place, *time, {dry_run, progress})));
  };
  return ProgressStream::reply(request, work);
}

AdminRoutes::Reply AdminRoutes::purge(const http::Request& request, std::string_view) {
  XLFS_TRY(check_writable());
  const auto age = XLFS_TRY(parse_duration(request.parameter("older_than")));
  const KeyScope place = XLFS_TRY(locate(request));
  PurgeCounts total;
  for (const KeyScope& scope : XLFS_TRY(history_.scopes_of(place))) {
    // A version whose file was just removed is not old until the removal is stored.
    XLFS_TRY(parts_.volume.fence().settle(scope));
    const PurgeCounts counts =
        XLFS_TRY(xlfs::purge(parts_.store, parts_.clock, scope, age, request.abandoned));
    total.versions += counts.versions;
    total.delete_markers += counts.delete_markers;
    total.bytes += counts.bytes;
    total.kept += counts.kept;
  }
  return reply_with({{"versions_removed", total.versions},
                     {"delete_markers_removed", total.delete_markers},
                     {"bytes_removed", total.bytes},
                     {"versions_kept", total.kept}});
}

AdminRoutes::Reply AdminRoutes::heal(const http::Request& request, std::string_view) {
  const bool deep = XLFS_TRY(flag(request, "deep"));
  return ProgressStream::reply(request, [this, deep](ProgressStream& stream) -> Result<Json> {
    const auto progress = [&stream](const HealCounts& counts, std::string_view bucket,
                                    std::string_view key) {
      stream.progress([&] {
        Json fields = counts_of(counts);
        fields["path"] = concat(bucket, '/', key);
        return fields;
      });
    };
    const HealReport report = XLFS_TRY(parts_.store.heal(
        {.deep = deep, .cancelled = [&stream] { return stream.abandoned(); }}, progress));
    lost_in_heal_ = report.counts.versions_lost;
    if (deep) lost_in_deep_heal_ = report.counts.versions_lost;
    return describe(report);
  });
}

}  // namespace xlfs
