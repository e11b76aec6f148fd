#include "fusefs/admin/remote_routes.h"

#include <unistd.h>

#include "engine/base/interruption.h"
#include "engine/base/time_format.h"
#include "fusefs/admin/admin_call.h"
#include "fusefs/admin/site_metrics.h"
#include "fusefs/mapping/store_path.h"
#include "peersync/protocol/api_error.h"
#include "peersync/service.h"

namespace xlfs {
namespace {

Json mounted_path(const SiteConfig& config, std::string_view path) {
  if (path.empty()) return {};
  return concat(config.mountpoint, '/',
                path.substr(std::min(config.root_path().size(), path.size())));
}

const char* name_of(remote::Product product) {
  switch (product) {
    case remote::Product::kXlfs:
      return "xlfs";
    case remote::Product::kAws:
      return "Amazon S3";
    case remote::Product::kMinio:
      return "MinIO";
    case remote::Product::kCeph:
      return "Ceph RGW";
    case remote::Product::kUnknown:
      break;
  }
  return "unknown";
}

const char* name_of(remote::Abilities::Condition condition) {
  using Condition = remote::Abilities::Condition;
  switch (condition) {
    case Condition::kHonoured:
      return "honoured";
    case Condition::kIgnored:
      return "ignored";
    case Condition::kRefused:
      return "refused";
    case Condition::kUnknown:
      break;
  }
  return "unknown";
}

Json describe_store(remote::RemoteStore& store) {
  if (store.mover() != nullptr) return {{"product", "xlfs"}, {"protocol", "xlfs"}};
  const std::optional<remote::Abilities> found = store.abilities();
  if (!found) return {};
  return {{"product", name_of(found->product)},
          {"protocol", "s3"},
          {"conditions",
           {{"put", name_of(found->on_put)},
            {"multipart", name_of(found->on_completion)},
            {"delete", name_of(found->on_delete)},
            {"copy_source", found->checks_copy_source ? "honoured" : "ignored"}}},
          {"quoted_etags", found->wants_quoted_etags},
          {"checksum", found->verifies_crc32c ? "crc32c" : "md5"},
          {"equal_parts", found->needs_equal_parts}};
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
  if (is("GET", "versions")) return versions(request);
  if (is("POST", "restore")) return restore(request);
  if (is("GET", "diff")) return diff(request);
  if (is("GET", "top")) return reply_with(XLFS_TRY(parts_.activity.top(request, parts_.mount)));
  return Error(ErrorCode::kUnsupported,
               "a mount of a URL takes only status, sync, conflicts, top, versions, restore, diff, "
               "restart and umount; for an xlfs site, give this command the site's URL");
}

http::Response RemoteRoutes::serve_metrics(const http::Request& request) {
  if (request.method != "GET" || request.path != "/metrics") {
    return error_response({ErrorCode::kNotFound, "the metrics are at /metrics"}, ErrorFormat::kJson,
                          request.path);
  }
  using metrics::own;
  metrics::Scrape scrape({metrics::kCluster}, "");
  const remote::ClientStatus client = parts_.store.status();
  const VolumeStatus volume = parts_.volume.status();
  add_mount_metrics(scrape, volume, parts_.mount.latencies(), parts_.keeper, parts_.activity,
                    parts_.clock.now());
  scrape.gauge(own("remote_online"), "1 while the store answers.", !client.offline_since);
  scrape.counter(own("remote_requests_total"), "Requests to the store.", client.requests);
  scrape.counter(own("remote_retries_total"), "Those that repeated one which had failed.",
                 client.retries);
  scrape.counter(own("remote_sent_bytes_total"), "Bytes sent to the store.", client.sent_bytes);
  scrape.counter(own("remote_received_bytes_total"), "Bytes received from it.",
                 client.received_bytes);
  scrape.counter(own("remote_conflicts_total"), "Changes that lost against another host's.",
                 volume.conflicts);
  scrape.gauge(own("remote_cache_bytes"), "The size of the cache.", parts_.cache.size_bytes());
  if (const Result<DriveSpace> space = parts_.store.state_space())
    scrape.gauge(own("remote_state_free_bytes"), "Free space for unsent changes.",
                 space->free_bytes);
  http::Response response{.body = scrape.text()};
  response.headers.set("Content-Type", "text/plain; version=0.0.4; charset=utf-8");
  return response;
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
  return reply_with({{"time", format_rfc3339(parts_.clock.now())},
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
                       {"prefix", or_null(config.url_prefix)},
                       {"store", describe_store(parts_.store)},
                       {"online", !client.offline_since},
                       {"offline_since", or_null(client.offline_since)},
                       {"fsync", config.fsync_stores ? "store" : "local"},
                       {"freshness_seconds", seconds_of(config.freshness)},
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
                 "a mount of a URL has no peers; sync it without --peers, and then the "
                 "site by its URL");
  }
  XLFS_TRY(store_all(request, XLFS_TRY(deadline_of(request))));
  return reply_with();
}

Result<void> RemoteRoutes::store_all(const http::Request& request,
                                     std::optional<SteadyTime> deadline) {
  const auto is_late = [&deadline] { return deadline && steady_now() > *deadline; };
  const Interruption interruption([&] { return stopping_ || is_late() || request.abandoned(); });
  const Result<void> synced = parts_.volume.sync(deadline);
  if (synced) return {};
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
