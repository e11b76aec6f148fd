#include "peersync/gateway/call_report.h"

#include "peersync/auth/authenticate.h"
#include "peersync/gateway/sealed_call.h"

namespace xlfs {
namespace {

bool is_admin_path(std::string_view path) {
  return (path.starts_with("/minio/admin/") || path.starts_with("/minio/xlfs/admin/")) &&
         path != "/minio/xlfs/admin/v1/sync";
}

std::string harmless_parameters(const http::Request& request) {
  std::string text;
  for (const auto& [name, value] : request.query) {
    if (is_presign_parameter(name) || name == "x-id" || is_secret_field(name, value)) continue;
    text += concat(text.empty() ? "" : " ", name, value.empty() ? "" : "=", value);
  }
  return text;
}

}  // namespace

bool is_secret_field(std::string_view name, std::string_view value) {
  const std::string lower = to_lower(name);
  const auto is_in_name = [&lower](const char* word) { return lower.find(word) != lower.npos; };
  // A URL may hold a password.
  return std::ranges::any_of(std::array{"authorization", "cookie", "customer-key", "password",
                                        "secret", "signature", "token"},
                             is_in_name) ||
         value.find('@', value.find("://")) != std::string::npos;
}

void report_call(const ServedCall& call, ActivityWatch& watch) {
  const http::Request& request = call.request;
  const Caller& caller = call.trace.caller;
  const bool is_denied = call.response.status == 401 || call.response.status == 403;
  if (!is_denied && (caller.kind == Caller::Kind::kReplicator || request.sealed_by ||
                     request.path == kSealedPath))
    return;
  const bool is_change = request.method != "GET" && request.method != "HEAD";
  const bool is_known = request.local_uid || caller.kind != Caller::Kind::kAnonymous;
  const bool is_reserved = request.path.starts_with("/minio/");
  const bool is_admin = is_change && !is_denied && is_known && is_admin_path(request.path);
  if (!is_admin && !is_denied && is_reserved) return;
  if (!is_admin && !watch.wants_all() &&
      !((is_change || is_denied) && watch.wants_changes_and_refusals()))
    return;

  Act act{.door = is_admin ? Act::Door::kAdmin : Act::Door::kS3,
          .operation = is_reserved ? concat(request.method, ' ', request.path) : request.method,
          .path = is_reserved ? "" : request.path.substr(1),
          .detail = harmless_parameters(request),
          .uid = request.local_uid,
          .account = caller.lasting_key(),
          .address = request.remote_address,
          .is_change = is_change,
          .refusal = std::string(is_change || is_denied ? call.refusal : ""),
          .bytes = is_change                 ? request.body_bytes.value_or(0)
                   : request.method == "GET" ? call.response.stream_bytes.value_or(0)
                                             : 0,
          .took = call.took};
  if (const std::string_view source = request.headers.get("x-amz-copy-source"); !source.empty())
    act.detail += concat(act.detail.empty() ? "" : " ", "source=", source);
  if (const std::string& key = call.trace.posted_key; !key.empty())
    act.path += concat(act.path.ends_with('/') ? "" : "/", key);
  if (call.trace.keys.empty()) return watch.note(std::move(act));
  for (const auto& [key, refusal] : call.trace.keys) {
    Act one = act;
    one.operation = "DELETE";
    one.path = concat(act.path, act.path.ends_with('/') ? "" : "/", key);
    one.refusal = refusal;
    one.bytes = 0;
    watch.note(std::move(one));
  }
}

}  // namespace xlfs
