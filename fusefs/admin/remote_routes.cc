#include "fusefs/admin/remote_routes.h"

#include <unistd.h>

#include "engine/base/interruption.h"
#include "engine/base/time_format.h"
#include "fusefs/admin/admin_call.h"
#include "fusefs/mapping/store_path.h"
#include "peersync/protocol/api_error.h"
#include "peersync/service.h"

namespace xlfs {
namespace {

Json mounted_path(const SiteConfig& config, std::string_view path) {
  if (path.empty()) return {};
  return concat(config.mountpoint, '/', config.bucket.empty() ? path : key_of(path));
}

}  // namespace

http::Response RemoteRoutes::handle(const http::Request& request) {
  Result<http::Response> reply = dispatch(request);
  return reply ? reply.take() : error_response(reply.error(), ErrorFormat::kJson, request.path);
}

Result<http::Response> RemoteRoutes::dispatch(const http::Request& request) {
  if (request.local_uid != uid_t{0} && request.local_uid != geteuid()) {
    return Error(ErrorCode::kAccessDenied, "only root or its owner may administer this mount");
  }
  if (stopping_) return Error(ErrorCode::kUnavailable, "the mount is stopping");
  const auto is = [&request](std::string_view method, std::string_view name) {
    return request.method == method && request.path == concat(kOwnAdminPrefix, '/', name);
  };
  if (is("GET", "status")) return status();
  if (is("POST", "sync")) return sync(request);
  if (is("GET", "conflicts")) return conflicts(request);
  if (is("GET", "top"))
    return reply_with(XLFS_TRY(parts_.activity.top(request, parts_.slow_calls)));
  return Error(ErrorCode::kUnsupported,
               "a mount of a remote store takes only status, sync, conflicts, top, restart and "
               "umount; for an "
               "xlfs site, give this command the site's URL");
}

Result<http::Response> RemoteRoutes::status() {
  const SiteConfig& config = parts_.config;
  const remote::ClientStatus client = parts_.store.status();
  const VolumeStatus volume = parts_.volume.status();
  const Result<DriveSpace> space = parts_.store.state_space();

  Json problems = Json::array();
  if (client.offline_since) problems.push_back(client.failure);
  if (!volume.settle_error.empty()) problems.push_back("cannot store: " + volume.settle_error);
  if (const auto room = parts_.store.check_room(1, 1); !room)
    problems.push_back(room.error().message);
  Json warnings = Json::array();
  if (volume.conflicts > 0) {
    warnings.push_back(concat("conflict: ", volume.last_conflict, "; see `xlfs conflicts`"));
  }
  for (const std::string& line :
       {parts_.keeper.warning(parts_.clock.now()), parts_.activity.audit_warning()}) {
    if (!line.empty()) warnings.push_back(line);
  }
  return reply_with(
      {{"time", format_rfc3339(parts_.clock.now())},
       {"state", client.offline_since ? "offline"
                 : problems.empty()   ? "ok"
                                      : "degraded"},
       {"pid", getpid()},
       {"keeper", parts_.keeper.fields()},
       {"audit_log", parts_.activity.audit_fields()},
       {"problems", problems},
       {"warnings", warnings},
       {"mountpoint", config.mountpoint},
       {"bucket", or_null(config.bucket)},
       {"read_only", config.read_only()},
       {"unsettled", unsettled_fields(volume)},
       {"peers", Json::array()},
       {"remote",
        {{"url", client.url},
         {"urls", config.urls},
         {"online", !client.offline_since},
         {"offline_since", or_null(client.offline_since)},
         {"fsync", config.fsync_stores ? "store" : "local"},
         {"freshness_seconds", std::chrono::duration<double>(config.freshness).count()},
         {"requests", client.requests},
         {"retries", client.retries},
         {"sent_bytes", client.sent_bytes},
         {"received_bytes", client.received_bytes},
         {"state_dir", parts_.state.path()},
         {"state_free_bytes", space ? Json(space->free_bytes) : Json()},
         {"cache_dir", or_null(parts_.cache.directory())},
         {"cache_bytes", parts_.cache.size_bytes()},
         {"cache_limit_bytes", config.cache_size_bytes},
         {"conflicts", volume.conflicts}}}});
}

Result<http::Response> RemoteRoutes::sync(const http::Request& request) {
  if (XLFS_TRY(flag(request, "peers"))) {
    return Error(ErrorCode::kUnsupported,
                 "a mount of a remote store has no peers; sync it without --peers, and then the "
                 "site by its URL");
  }
  const auto deadline = XLFS_TRY(deadline_of(request));
  const auto is_late = [&deadline] { return deadline && steady_now() > *deadline; };
  const Interruption interruption([&] { return stopping_ || is_late() || request.abandoned(); });
  const Result<void> synced = parts_.volume.sync(deadline);
  if (synced) return reply_with();
  if (!synced.is(ErrorCode::kInterrupted) || !is_late()) return synced.error();
  return Error(ErrorCode::kTimedOut,
               "changes are still being stored; try again, or allow more time");
}

http::Response RemoteRoutes::conflicts(const http::Request& request) {
  return ProgressStream::reply(request, [this](ProgressStream& stream) -> Result<Json> {
    const std::vector<WriteConflict> conflicts = parts_.volume.conflicts();
    for (const WriteConflict& conflict : conflicts) {
      stream.item({{"bucket", bucket_of(conflict.path)},
                   {"key", key_of(conflict.path)},
                   {"path", mounted_path(parts_.config, conflict.path)},
                   {"copy", mounted_path(parts_.config, conflict.copy_path)},
                   {"time", format_rfc3339(conflict.at)},
                   {"outcome", conflict.outcome}});
    }
    return Json{{"count", conflicts.size()},
                {"advice", "Compare each copy with its file, and remove the one to give up."}};
  });
}

}  // namespace xlfs
