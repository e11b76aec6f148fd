#include "peersync/metrics/routes.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "peersync/auth/authenticate.h"
#include "peersync/gateway/gateway.h"
#include "peersync/metrics/bearer_token.h"
#include "peersync/state/server_config.h"

namespace xlfs::metrics {
namespace {

constexpr std::string_view kV2Prefix = "/minio/v2/metrics/";
constexpr std::string_view kV3Prefix = "/minio/metrics/v3";

constexpr auto kPages = std::to_array<std::pair<std::string_view, Page>>(
    {{"cluster", kCluster}, {"node", kNode}, {"bucket", kBucket}, {"resource", kResource}});
// A path selects every group whose name starts with it. The groups of features that xlfs lacks are
// empty, as they are in a MinIO that does not use those features.
constexpr auto kGroups = std::to_array<std::string_view>({"/api/requests",
                                                          "/audit",
                                                          "/cluster/config",
                                                          "/cluster/erasure-set",
                                                          "/cluster/health",
                                                          "/cluster/iam",
                                                          "/cluster/usage/buckets",
                                                          "/cluster/usage/objects",
                                                          "/debug/go",
                                                          "/ilm",
                                                          "/logger/webhook",
                                                          "/notification",
                                                          "/replication",
                                                          "/scanner",
                                                          "/system/cpu",
                                                          "/system/drive",
                                                          "/system/memory",
                                                          "/system/network/internode",
                                                          "/system/process",
                                                          "/xlfs"});
// These are followed by a bucket's name.
constexpr auto kBucketGroups =
    std::to_array<std::string_view>({"/bucket/api", "/bucket/replication"});

Result<Selection> selection_of(const http::Request& request) {
  if (!request.query.empty() && !request.query.contains("X-Amz-Signature")) {
    return not_implemented("metrics with ?", request.query.begin()->first);
  }
  std::string_view path = request.path;
  if (path.starts_with(kV2Prefix)) {
    for (const auto& [name, page] : kPages) {
      if (path.substr(kV2Prefix.size()) == name) return Selection{page};
    }
  } else {
    path.remove_prefix(kV3Prefix.size());
    const std::string parent = concat(path, '/');
    for (const std::string_view group : kGroups) {
      if (concat(group, '/').starts_with(parent)) return Selection{kNoPage, std::string(path)};
    }
    const size_t slash = std::min(path.rfind('/'), path.size());
    for (const std::string_view group : kBucketGroups) {
      if (path.substr(0, slash) != group) continue;
      return Selection{kNoPage, std::string(group), std::string(path.substr(slash + 1))};
    }
  }
  return Error(ErrorCode::kNotFound,
               "there are no such metrics; xlfs-monitoring(7) lists the routes");
}

Result<void> check_scraper(const Call& call, Timestamp now) {
  const auto token = authorization_by("bearer", call.request);
  const Caller caller = token ? XLFS_TRY(bearer_of(*token, call.identities, now))
                              : XLFS_TRY(authenticate(call.request, call.identities, now)).caller;
  if (caller.kind == Caller::Kind::kAnonymous) {
    return api_error(ApiCode::kAccessDenied,
                     "metrics need a bearer token; make one with `mc admin prometheus generate`");
  }
  return call.identities.authorize(caller, {"admin:Prometheus"}, call.request);
}

ConfigSubsystem prometheus_subsystem(std::shared_ptr<std::atomic<bool>> is_public) {
  const auto check = [](std::string_view value) -> Result<void> {
    if (to_lower(value) == "jwt" || to_lower(value) == "public") return {};
    return invalid("give jwt or public");
  };
  return {.name = "prometheus",
          .description = "who may read the metrics",
          .keys = {{"auth_type", "jwt", "jwt|public", "public asks for no token", check}},
          .apply = [is_public = std::move(is_public)](const ConfigTargets& in_force) {
            *is_public = to_lower(value_of(in_force.at(""), "auth_type")) == "public";
          }};
}

}  // namespace

Result<void> add_routes(Gateway& gateway, ServerConfig& config, const Clock& clock,
                        std::string server, Collector collect) {
  const auto is_public = std::make_shared<std::atomic<bool>>(false);
  XLFS_TRY(config.add(prometheus_subsystem(is_public)));
  const auto serve = [is_public, &clock, server = std::move(server),
                      collect = std::move(collect)](Call& call) -> Result<http::Response> {
    if (!*is_public) XLFS_TRY(check_scraper(call, clock.now()));
    Scrape scrape(XLFS_TRY(selection_of(call.request)), server);
    collect(scrape);
    http::Response response{.body = scrape.text()};
    response.headers.set("Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    return response;
  };
  for (const std::string_view prefix : {kV2Prefix, kV3Prefix}) {
    gateway.add({.method = "GET",
                 .target = Route::Target::kPrefix,
                 .selector = std::string(prefix),
                 .action = actions::kProbeHealth,
                 .handler = serve,
                 .checks_own_caller = true});
  }
  return {};
}

}  // namespace xlfs::metrics
