#include "peersync/bucket/cors.h"

#include "engine/api/bucket_settings.h"
#include "peersync/auth/authenticate.h"
#include "peersync/http/syntax.h"

namespace xlfs {
namespace {

constexpr std::string_view kOriginsKey = "cors_allow_origin";
constexpr ApiCode kAccessForbidden{"AccessForbidden", 403, ErrorCode::kAccessDenied};

Result<std::vector<std::string>> origins_in(std::string_view list) {
  std::vector<std::string> origins;
  if (trim(list).empty()) return origins;
  for (const std::string_view origin : split(list, ',')) {
    XLFS_TRY(check_cors_pattern(trim(origin)));
    origins.emplace_back(trim(origin));
  }
  return origins;
}

std::string comma_list(const std::vector<std::string>& items) {
  std::string list;
  for (const std::string& item : items) list += concat(list.empty() ? "" : ", ", item);
  return list;
}

void add_cors_headers(const CorsRule& rule, std::string_view origin, http::Headers& headers) {
  const bool is_for_all = contains(rule.origins, "*");
  headers.add("Access-Control-Allow-Origin", is_for_all ? "*" : origin);
  if (!is_for_all) headers.add("Access-Control-Allow-Credentials", "true");
  headers.add("Access-Control-Allow-Methods", comma_list(rule.methods));
  if (!rule.exposed_headers.empty())
    headers.add("Access-Control-Expose-Headers", comma_list(rule.exposed_headers));
  if (rule.max_age_s) headers.add("Access-Control-Max-Age", concat(*rule.max_age_s));
}

}  // namespace

ConfigSubsystem Cors::subsystem() {
  const auto check = [](std::string_view value) -> Result<void> {
    XLFS_TRY(origins_in(value));
    return {};
  };
  return {
      .name = "api",
      .description = "which web pages may use S3",
      .keys = {{std::string(kOriginsKey), "", "csv",
                "the origins for buckets without CORS rules; by default any, if it signs", check}},
      .apply = [this](const ConfigTargets& in_force) {
        const std::lock_guard lock(mutex_);
        site_origins_ = origins_in(value_of(in_force.at(""), kOriginsKey)).take();
      }};
}

void Cors::add_to(Gateway& gateway) {
  using Target = Route::Target;
  for (const Target target : {Target::kService, Target::kBucket, Target::kObject}) {
    // A browser signs no preflight, and it reveals nothing but the rules.
    gateway.add({.method = "OPTIONS",
                 .target = target,
                 .action = actions::kHandlerDecides,
                 .handler = [this](Call& call) { return answer_preflight(call.request); },
                 .checks_own_caller = true});
  }
  gateway.add_finisher(std::bind_front(&Cors::mark_reply, this));
}

std::optional<CorsRule> Cors::rule_for(const Question& question) {
  const std::string_view origin = question.request.headers.get("origin");
  if (origin.empty()) return std::nullopt;
  const std::string_view name =
      http::split_once(std::string_view(question.request.path).substr(1), '/').first;
  const auto allows = [&](const CorsRule& rule) {
    return rule.allows(origin, question.method, question.headers);
  };
  const auto bucket = store_.bucket(name);
  if (bucket && !bucket->document(kCorsSetting).empty()) {
    const RuleCache::Rules rules = rules_.of(name);
    if (!rules) return std::nullopt;
    const auto found = std::ranges::find_if(rules->cors, allows);
    return found == rules->cors.end() ? std::nullopt : std::optional(*found);
  }
  std::unique_lock lock(mutex_);
  CorsRule rule{site_origins_,
                {"GET", "PUT", "POST", "DELETE", "HEAD"},
                {"*"},
                {"ETag", "Content-Range", "x-amz-version-id", "x-amz-request-id", "*"}};
  lock.unlock();
  if (rule.origins.empty()) {
    const bool may_be_public = bucket && !bucket->document(settings::kPolicy).empty();
    if (may_be_public && !question.is_signed) return std::nullopt;
    rule.origins = {"*"};
    // A browser would keep the answer for the same request without a signature too.
    if (may_be_public) rule.max_age_s = 0;
  }
  return allows(rule) ? std::optional(std::move(rule)) : std::nullopt;
}

Result<http::Response> Cors::answer_preflight(const http::Request& request) {
  const std::string_view headers = request.headers.get("access-control-request-headers");
  const bool is_signed =
      is_presigned(request) || std::ranges::any_of(split(headers, ','), [](std::string_view name) {
        return to_lower(trim(name)) == "authorization";
      });
  const auto rule =
      rule_for({request, request.headers.get("access-control-request-method"), headers, is_signed});
  if (!rule) {
    return api_error(kAccessForbidden,
                     "no CORS rule allows that origin, method and headers; set one on the bucket");
  }
  http::Response response;
  add_cors_headers(*rule, request.headers.get("origin"), response.headers);
  if (!headers.empty()) response.headers.add("Access-Control-Allow-Headers", headers);
  return response;
}

void Cors::mark_reply(const ServedCall& call, http::Headers& headers) {
  const http::Request& request = call.request;
  if (call.operation.empty()) return;
  if (request.method == "OPTIONS") {
    headers.add("Vary", "Origin, Access-Control-Request-Headers, Access-Control-Request-Method");
    return;
  }
  headers.add("Vary", "Origin");
  // A page may learn why its signature was refused.
  const bool is_signed =
      call.trace.caller.kind != Caller::Kind::kAnonymous || call.response.status == 403;
  if (const auto rule = rule_for({request, request.method, "", is_signed}))
    add_cors_headers(*rule, request.headers.get("origin"), headers);
}

}  // namespace xlfs
