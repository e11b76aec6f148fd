#include "peersync/admin/trace_route.h"

#include "peersync/gateway/live_feed.h"
#include "peersync/http/syntax.h"
#include "peersync/protocol/api_error.h"
#include "peersync/protocol/json.h"
#include "peersync/protocol/object_headers.h"
#include "peersync/replication/wire/greeting.h"

namespace xlfs {
namespace {

// MinIO's numbers for the two kinds of call that xlfs traces.
constexpr int kS3Trace = 4;
constexpr int kInternalTrace = 8;
constexpr size_t kMaxTracedValueBytes = 1024;
constexpr const char* kRedacted = "*REDACTED*";

struct TracedCall {
  bool is_s3 = false;
  bool is_error = false;
  std::chrono::nanoseconds took;
  std::string line;
};

Json traced_headers(const http::Headers& headers) {
  Json shown = Json::object();
  for (const auto& [given, value] : headers) {
    const std::string name = to_lower(given);
    std::string_view text = std::string_view(value).substr(0, kMaxTracedValueBytes);
    // Such a URL may be a presigned one.
    if (name == "referer" || name == "location") text = text.substr(0, text.find('?'));
    shown[s3::capitalised(name)].push_back(is_secret_field(name, value) ? kRedacted
                                                                        : printable(text));
  }
  return shown;
}

std::string traced_query(const http::Query& query) {
  std::string text;
  for (const auto& [name, value] : query) {
    text += concat(text.empty() ? "" : "&", http::encode_component(name), '=',
                   is_secret_field(name, value) ? kRedacted : http::encode_component(value));
  }
  return text;
}

TracedCall trace_of(const ServedCall& call, Timestamp now) {
  const http::Request& request = call.request;
  const http::Response& response = call.response;
  const bool is_s3 = !call.operation.empty();
  const std::string began = format_rfc3339(now - call.took);
  const std::string path = printable(request.path);
  const uint64_t received_bytes = request.body_bytes.value_or(0);
  const uint64_t sent_bytes =
      request.method == "HEAD" ? 0 : response.stream_bytes.value_or(response.body.size());
  const Json exchange = {{"request",
                          {{"time", began},
                           {"proto", "HTTP/1.1"},
                           {"method", request.method},
                           {"path", path},
                           {"rawquery", traced_query(request.query)},
                           {"headers", traced_headers(request.headers)},
                           {"client", request.remote_address}}},
                         {"response",
                          {{"time", format_rfc3339(now)},
                           {"headers", traced_headers(response.headers)},
                           {"statuscode", response.status}}},
                         {"stats",
                          {{"inputbytes", received_bytes},
                           {"outputbytes", sent_bytes},
                           {"latency", call.took.count()},
                           {"timetofirstbyte", call.took.count()}}}};
  const Json entry = {
      {"type", is_s3 ? kS3Trace : kInternalTrace},
      {"nodename", printable(request.headers.get("host"))},
      {"funcname", is_s3 ? concat("s3.", call.operation) : concat("xlfs.", last_segment_of(path))},
      {"time", began},
      {"path", path},
      {"dur", call.took.count()},
      {"bytes", received_bytes + sent_bytes},
      {"http", exchange}};
  return {is_s3, response.status >= 400, call.took, dump_json(entry) + '\n'};
}

Result<http::Response> serve_trace(LiveFeed<TracedCall>& feed, const Call& call) {
  const auto wants = [&call](const char* name) { return call.parameter(name) == "true"; };
  const bool s3 = wants("s3") || wants("all");
  const bool internal = wants("internal") || wants("all");
  if (!s3 && !internal) return not_implemented("a trace of other calls than s3 and internal");
  const std::string_view least = call.parameter("threshold");
  const auto threshold = XLFS_TRY(parse_duration(least.empty() ? "0" : least));
  const auto selects = [=, only_errors = wants("err")](const TracedCall& traced) {
    return (traced.is_s3 ? s3 : internal) && (traced.is_error || !only_errors) &&
           traced.took >= threshold;
  };
  return feed.serve(call.request, {selects, &TracedCall::line, " ", 1s});
}

}  // namespace

void add_trace_route(Gateway& gateway, const Clock& clock) {
  const auto feed = std::make_shared<LiveFeed<TracedCall>>();
  gateway.add_finisher([feed, &clock](const ServedCall& call, http::Headers&) {
    // The call that is sealed inside is traced by itself.
    if (feed->has_clients() && call.request.path != kSealedPath)
      feed->publish(trace_of(call, clock.now()));
  });
  gateway.add({.method = "GET",
               .selector = concat(kAdminPrefix, "trace"),
               .action = "admin:ServerTrace",
               .handler = [feed](Call& call) { return serve_trace(*feed, call); }});
}

}  // namespace xlfs
