#include "peersync/api/gateway.h"

#include <algorithm>
#include <array>

#include "engine/base/text.h"
#include "engine/base/uuid.h"
#include "peersync/api/api_error.h"
#include "peersync/auth/authenticate.h"
#include "peersync/http/syntax.h"

namespace xlfs {
namespace {

struct Resource {
  Route::Target target = Route::Target::kPath;
  std::string bucket;
  std::string key;
};

bool is_reserved(std::string_view path) {
  return path.starts_with("/minio/") && path != "/minio/";
}

Resource resource_of(std::string_view path) {
  if (is_reserved(path)) return {};
  if (path == "/") return {Route::Target::kService};
  const size_t slash = std::min(path.find('/', 1), path.size());
  const std::string_view key = path.substr(std::min(slash + 1, path.size()));
  return {key.empty() ? Route::Target::kBucket : Route::Target::kObject,
          std::string(path.substr(1, slash - 1)), std::string(key)};
}

bool matches(const Route& route, const http::Request& request, Route::Target target) {
  if (route.method != request.method || route.target != target) return false;
  if (target == Route::Target::kPath) return route.selector == request.path;
  return route.selector.empty() || request.query.contains(route.selector);
}

// An unknown parameter usually names a sub-resource. Taking "PUT ?acl" for a plain PUT would
// overwrite the object.
Result<void> check_parameters(const Route& route, const http::Request& request) {
  if (route.target == Route::Target::kPath) return {};
  for (const auto& parameter : request.query) {
    const std::string& name = parameter.first;
    const bool honoured = name == route.selector || name == "x-id" || is_presign_parameter(name) ||
                          std::count(route.parameters.begin(), route.parameters.end(), name) > 0;
    if (!honoured) return not_implemented(concat(request.method, " with ?", name));
  }
  return {};
}

}  // namespace

Result<http::Response> Gateway::dispatch(http::Request& request) const {
  Resource resource = resource_of(request.path);
  const auto route = std::find_if(routes_.begin(), routes_.end(), [&](const Route& candidate) {
    return matches(candidate, request, resource.target);
  });
  const Authentication proof = XLFS_TRY(authenticate(request, identities_, clock_.now()));
  if (route == routes_.end()) {
    XLFS_TRY(authorize(proof.caller, actions::kLearnOfMissingRoute));
    return not_implemented(concat(request.method, ' ', request.path));
  }
  XLFS_TRY(authorize(proof.caller, route->action, resource.bucket, resource.key));
  XLFS_TRY(check_parameters(*route, request));

  const auto payload = XLFS_TRY(Payload::open(request, proof.claim, !route->checksums_object));
  Call call{request, proof.caller, std::move(resource.bucket), std::move(resource.key), *payload};
  if (!route->streams_body) call.body = XLFS_TRY(payload->read_all(route->max_body_bytes));
  return route->handler(call);
}

http::Response Gateway::handle(http::Request& request) const {
  auto outcome = dispatch(request);
  const ErrorFormat format = is_reserved(request.path) ? ErrorFormat::kJson : ErrorFormat::kXml;
  http::Response response =
      outcome ? outcome.take() : error_response(outcome.error(), format, request.path);
  // The query is left out of the log, because it may hold a signature.
  if (!outcome) {
    const std::string line =
        concat(request.method, ' ', request.path, ": ", outcome.error().message);
    response.status == 500 ? logger_.error(line) : logger_.debug(line);
  }
  response.headers.add("Server", "xlfs");
  response.headers.add("Date", http::format_date(clock_.now()));
  response.headers.add("X-Amz-Request-Id", to_hex(random_bytes(8)));
  // A browser must not run an object as a page of this origin because of how its bytes look.
  response.headers.add("X-Content-Type-Options", "nosniff");
  return response;
}

}  // namespace xlfs
