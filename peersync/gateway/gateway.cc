#include "peersync/gateway/gateway.h"

#include <algorithm>

#include "engine/base/memory_budget.h"
#include "engine/base/uuid.h"
#include "peersync/auth/authenticate.h"
#include "peersync/auth/sealed_body.h"
#include "peersync/auth/sigv2.h"
#include "peersync/auth/tokens.h"
#include "peersync/http/syntax.h"
#include "peersync/protocol/api_error.h"
#include "peersync/protocol/json.h"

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
  const auto [bucket, key] = http::split_once(path.substr(1), '/');
  return {key.empty() ? Route::Target::kBucket : Route::Target::kObject, std::string(bucket),
          std::string(key)};
}

bool is_s3(const Route& route) {
  return route.target != Route::Target::kPath && route.target != Route::Target::kPrefix;
}

// How well a route fits the request. The highest number wins, and 0 means that it does not fit.
int fit(const Route& route, const http::Request& request, Route::Target target) {
  if (!route.method.empty() && route.method != request.method) return 0;
  if (route.target == Route::Target::kPath) return request.path == route.selector ? 4 : 0;
  if (route.target == Route::Target::kPrefix)
    return request.path.starts_with(route.selector) ? 3 : 0;
  if (route.target != target) return 0;
  if (!route.content_type.empty() &&
      !to_lower(request.headers.get("content-type")).starts_with(route.content_type))
    return 0;
  if (route.selector.empty()) return 1;
  return request.query.contains(route.selector) ? 2 : 0;
}

const Route* route_for(const std::vector<Route>& routes, const http::Request& request) {
  const Route::Target target = resource_of(request.path).target;
  const Route* best = nullptr;
  int best_fit = 0;
  for (const Route& route : routes) {
    if (const int its_fit = fit(route, request, target); its_fit > best_fit) {
      best = &route;
      best_fit = its_fit;
    }
  }
  return best;
}

// An unknown parameter usually names a sub-resource. Taking "PUT ?acl" for a plain PUT would
// overwrite the object.
Result<void> check_parameters(const Route& route, const http::Request& request) {
  if (!is_s3(route)) return {};
  for (const auto& parameter : request.query) {
    const std::string& name = parameter.first;
    const bool honoured = name == route.selector || name == "x-id" || is_presign_parameter(name) ||
                          contains(route.parameters, name);
    if (!honoured) return not_implemented(request.method, " with ?", name);
  }
  return {};
}

// Each connection may have a body of this size without asking the memory budget.
constexpr uint64_t kFreeBodyBytes = 16 * 1024;
constexpr uint64_t kMaxJsonValues = 500'000;
// Estimates of the memory that parsing takes for each value or element, and for each byte of text.
// Both include the copies that handlers make.
constexpr uint64_t kBytesPerParsedValue = 256;
constexpr uint64_t kCopiesOfText = 4;

MemoryLease await_room_to_read(const Route& route, const http::Request& request) {
  const uint64_t size_bytes =
      std::min<uint64_t>(request.body_bytes.value_or(route.max_body_bytes), route.max_body_bytes);
  return MemoryLease::await(MemoryUse::kRequestBodies,
                            size_bytes > kFreeBodyBytes ? size_bytes : 0);
}

Result<MemoryLease> await_room_to_parse(std::string_view body) {
  if (body.size() <= kFreeBodyBytes) return MemoryLease();
  const bool is_xml = trim(body).starts_with('<');
  const uint64_t values = is_xml ? std::ranges::count(body, '<') : measure_json(body).values;
  if (!is_xml && values > kMaxJsonValues) {
    return Error(ErrorCode::kTooLarge, "a request may have ", kMaxJsonValues,
                 " JSON values; send its changes in several");
  }
  return MemoryLease::await(MemoryUse::kParsedDocuments,
                            values * kBytesPerParsedValue + body.size() * kCopiesOfText);
}

http::Response refusal(const Error& error, const Route* route, const http::Request& request) {
  if (route != nullptr && route->format_error) return route->format_error(error);
  return error_response(error, is_reserved(request.path) ? ErrorFormat::kJson : ErrorFormat::kXml,
                        request.path);
}

}  // namespace

void Gateway::accept_sealed(const Uuid& site, const SealedCallee::SecretFinder& secrets_of,
                            const Screen& screen) {
  const auto handle_opened = [this, screen](const SealedEnds& ends, http::Request& request) {
    auto reply = screen(ends, request);
    if (!reply) return error_response(reply.error(), ErrorFormat::kJson, request.path);
    return *reply ? std::move(**reply) : handle(request);
  };
  const auto open = [=, this](Call& call) {
    return answer_sealed(call.request, {site, clock_.now(), secrets_of, handle_opened});
  };
  add({.method = "POST",
       .selector = std::string(kSealedPath),
       .action = actions::kReplicate,
       .handler = open,
       .streams_body = true,
       .checks_own_caller = true});
}

Result<http::Response> Gateway::run(const Route& route, Call& call) const {
  if (route.controls_standby && call.caller.kind == Caller::Kind::kAccount &&
      identities_.is_passive()) {
    return api_error(
        ApiCode::kAccessDenied,
        "on a passive site only its own root may do this, since any site can make an account");
  }
  const std::string& password = call.caller.credentials.secret_key;
  if (route.sealed_request) {
    const std::lock_guard lock(sealing_mutex_);
    call.body = XLFS_TRY(open_sealed_body(password, call.body));
  }
  // A peer skips the memory budget. It sends few requests, and clients here may be waiting for it.
  const bool is_peer = call.caller.kind == Caller::Kind::kReplicator;
  const MemoryLease parsed =
      XLFS_TRY(await_room_to_parse(is_peer ? "" : std::string_view(call.body)));
  http::Response response = XLFS_TRY(route.handler(call));
  if (route.sealed_reply) {
    const std::lock_guard lock(sealing_mutex_);
    response.body = XLFS_TRY(seal_body(password, response.body));
  }
  return response;
}

// For a route with signing_names, whose signature cannot be checked before the body is read.
Result<http::Response> Gateway::dispatch_to_other_service(http::Request& request,
                                                          const Route& route,
                                                          CallTrace& trace) const {
  std::optional<MemoryLease> lease;
  std::string body;
  const auto read_body = [&]() -> Result<std::string_view> {
    if (lease) return body;
    lease = await_room_to_read(route, request);
    body = XLFS_TRY(request.body->read_all(route.max_body_bytes));
    return body;
  };
  const auto token = route.takes_bearer_token ? authorization_by("bearer", request) : std::nullopt;
  const Authentication proof =
      token ? Authentication{XLFS_TRY(open_bearer_token(*token, identities_, clock_.now()))}
            : XLFS_TRY(authenticate_with_body(request, read_body, route.signing_names, identities_,
                                              clock_.now()));
  trace.caller = proof.caller;
  XLFS_TRY(identities_.authorize(proof.caller, {route.action}, request));
  XLFS_TRY(read_body());
  const auto spent = XLFS_TRY(Payload::open(request, {}, false));
  Call call{request, identities_, proof.caller, {}, {}, *spent, std::move(body)};
  call.trace = &trace;
  return run(route, call);
}

Result<http::Response> Gateway::dispatch(http::Request& request, const Route* route,
                                         CallTrace& trace) const {
  if (route == nullptr) {
    const Authentication proof = XLFS_TRY(authenticate(request, identities_, clock_.now()));
    XLFS_TRY(identities_.authorize(proof.caller, {actions::kLearnOfMissingRoute}, request));
    return not_implemented(request.method, ' ', request.path);
  }
  if (route->checks_own_caller) {
    const auto unread = XLFS_TRY(Payload::open(request, {}, false));
    Call call{request, identities_, {}, {}, {}, *unread};
    call.trace = &trace;
    return run(*route, call);
  }
  if (!route->signing_names.empty()) return dispatch_to_other_service(request, *route, trace);
  const Authentication proof = XLFS_TRY(authenticate(request, identities_, clock_.now()));
  trace.caller = proof.caller;
  Resource resource = is_s3(*route) ? resource_of(request.path) : Resource();
  const Access access{route->action, resource.bucket, resource.key, request.parameter("versionId")};
  XLFS_TRY(identities_.authorize(proof.caller, access, request));
  XLFS_TRY(check_parameters(*route, request));

  const auto payload = XLFS_TRY(Payload::open(request, proof.claim, !route->checksums_object));
  Call call{request, identities_, proof.caller, std::move(resource.bucket), std::move(resource.key),
            *payload};
  call.trace = &trace;
  if (route->streams_body) return run(*route, call);
  const bool is_peer = proof.caller.kind == Caller::Kind::kReplicator;
  const MemoryLease lease = is_peer ? MemoryLease() : await_room_to_read(*route, request);
  call.body = XLFS_TRY(payload->read_all(route->max_body_bytes));
  return run(*route, call);
}

http::Response Gateway::handle(http::Request& request) const {
  const auto began = steady_now();
  const std::string id = to_hex(random_bytes(8));
  sigv2::move_fields_to_headers(request);
  const Route* route = route_for(routes_, request);
  CallTrace trace;
  auto outcome = dispatch(request, route, trace);
  http::Response response = outcome ? outcome.take() : refusal(outcome.error(), route, request);
  // The query is left out of the log, because it may hold a signature.
  if (!outcome) {
    const std::string line =
        concat(request.method, ' ', request.path, " (request ", id, "): ", outcome.error().message);
    response.status == 500 ? logger_.error(line) : logger_.debug(line);
  }
  response.headers.add("Server", "xlfs");
  response.headers.add(kSiteHeader, "1");
  response.headers.add("Date", http::format_date(clock_.now()));
  add_request_id(id, response);
  // A browser must not run an object as a page of this origin because of how its bytes look.
  response.headers.add("X-Content-Type-Options", "nosniff");

  const ServedCall served{request,
                          trace,
                          response,
                          outcome ? std::string_view() : outcome.error().message,
                          steady_now() - began,
                          route != nullptr && is_s3(*route) ? operation_of(*route, request) : ""};
  if (!served.operation.empty())
    s3_requests_.count(served.operation, request, response, served.took);
  if (watch_ != nullptr) report_call(served, *watch_);
  for (const Finisher& finish : finishers_) finish(served, response.headers);
  return response;
}

}  // namespace xlfs
