#include "peersync/bucket/watchers.h"

#include "peersync/bucket/documents_json.h"
#include "peersync/http/syntax.h"

namespace xlfs {
namespace {

// Each watcher holds one of the server's connections.
constexpr size_t kMaxWatchers = 64;
constexpr size_t kMaxBacklog = 10'000;
constexpr auto kPoll = 200ms;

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

void Watchers::raise(const Event& event) {
  const std::lock_guard lock(mutex_);
  for (Watcher& watcher : watchers_) {
    if (!watcher.bucket.empty() && watcher.bucket != event.bucket) continue;
    if (!watcher.filter.selects(event.name, event.key)) continue;
    watcher.fell_behind = watcher.fell_behind || watcher.events.size() >= kMaxBacklog;
    if (!watcher.fell_behind) watcher.events.push_back(event);
    wake_.notify_all();
  }
}

Result<std::shared_ptr<Watchers::Watcher>> Watchers::subscribe(Watcher watcher) {
  const std::lock_guard lock(mutex_);
  if (count_ >= kMaxWatchers) {
    return Error(ErrorCode::kBusy, "64 clients are already watching; use a webhook instead");
  }
  const auto place = watchers_.insert(watchers_.end(), std::move(watcher));
  ++count_;
  return std::shared_ptr<Watcher>(&*place, [this, place](Watcher*) {
    const std::lock_guard leaving(mutex_);
    watchers_.erase(place);
    --count_;
  });
}

Result<void> Watchers::stream(Watcher& watcher, std::chrono::seconds ping,
                              const http::Request& request, const http::Sink& sink) {
  SteadyTime next_ping;
  while (!request.abandoned()) {
    if (steady_now() >= next_ping) {
      XLFS_TRY(sink("{\"Records\":null}\n"));
      next_ping = steady_now() + ping;
    }
    std::unique_lock lock(mutex_);
    wake_.wait_for(lock, kPoll, [&watcher] { return !watcher.events.empty(); });
    const std::deque<Event> events = std::exchange(watcher.events, {});
    const bool fell_behind = watcher.fell_behind;
    lock.unlock();
    for (const Event& event : events) XLFS_TRY(sink(watch_line(event, store_)));
    // A broken stream tells the client that it has missed something.
    if (fell_behind) return Error(ErrorCode::kBusy, "a watcher fell too far behind");
  }
  return {};
}

Result<http::Response> Watchers::watch(const Call& call) {
  if (!call.bucket.empty()) XLFS_TRY(store_.bucket(call.bucket));
  const std::optional<uint32_t> ping =
      call.request.query.contains("ping") ? parse_integer<uint32_t>(call.parameter("ping")) : 10;
  if (ping.value_or(0) == 0) {
    return invalid("ping must be a number of seconds, at least 1");
  }
  auto filter = XLFS_TRY(filter_of(call));
  // Subscribe before the reply's head is sent, so a client that has seen the head misses nothing.
  const auto watcher = XLFS_TRY(subscribe({call.bucket, std::move(filter)}));
  http::Response response;
  response.headers.set("Content-Type", "text/event-stream");
  response.headers.set("Cache-Control", "no-cache");
  response.stream = [this, watcher, ping, &request = call.request](const http::Sink& sink) {
    return stream(*watcher, std::chrono::seconds(*ping), request, sink);
  };
  return response;
}

}  // namespace xlfs
