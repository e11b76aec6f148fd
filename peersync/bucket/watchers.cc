#include "peersync/bucket/watchers.h"

#include "peersync/bucket/event_json.h"
#include "peersync/http/syntax.h"
#include "peersync/s3/request_fields.h"

namespace xlfs {
namespace {

Result<EventFilter> filter_of(const Call& call) {
  EventFilter filter{.prefix = std::string(call.parameter("prefix")),
                     .suffix = std::string(call.parameter("suffix"))};
  const auto parameters = http::parse_query(call.request.raw_query);
  for (const auto& [name, value] : parameters.value_or(http::Parameters())) {
    if (name != "events") continue;
    XLFS_TRY(check_event_name(value));
    filter.names.push_back(value);
  }
  return filter;
}

}  // namespace

Watchers::Watchers(LocalStore& store) : store_(store) {
  store_.add_listener(*this);
}

Watchers::~Watchers() {
  store_.remove_listener(*this);
}

void Watchers::on_commit(const CommittedBatch& batch) {
  if (!any()) return;
  for (const Event& event : events_of(batch)) raise(event);
}

Result<http::Response> Watchers::watch(const Call& call) {
  if (!call.bucket.empty()) XLFS_TRY(s3::live_bucket(store_, call.bucket));
  const std::optional<uint32_t> ping =
      call.request.query.contains("ping") ? parse_integer<uint32_t>(call.parameter("ping")) : 10;
  if (ping.value_or(0) == 0) {
    return invalid("ping must be a number of seconds, at least 1");
  }
  const EventFilter filter = XLFS_TRY(filter_of(call));
  const auto selects = [bucket = call.bucket, filter](const Event& event) {
    return (bucket.empty() || bucket == event.bucket) && filter.selects(event.name, event.key);
  };
  const auto format = [this](const Event& event) { return watch_line(event, store_); };
  return feed_.serve(call.request,
                     {selects, format, "{\"Records\":null}\n", std::chrono::seconds(*ping)});
}

}  // namespace xlfs
