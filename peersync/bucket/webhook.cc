#include "peersync/bucket/webhook.h"

#include "peersync/bucket/event_json.h"
#include "peersync/http/syntax.h"

namespace xlfs {
namespace {

constexpr std::chrono::milliseconds kFirstPause = 100ms;
constexpr std::chrono::milliseconds kLongestPause = 3s;
constexpr auto kStallTimeout = 30s;

}  // namespace

Result<WebhookAddress> WebhookAddress::parse(std::string_view url) {
  const Error bad_url = invalid(
      "a webhook's endpoint must be http[s]://HOST[:PORT][/PATH][?QUERY], with no "
      "user and no repeated parameter");
  const size_t scheme_end = url.find("://");
  if (scheme_end == std::string_view::npos || url.find('#') != std::string_view::npos)
    return bad_url;
  const size_t path_start = std::min(url.find_first_of("/?", scheme_end + 3), url.size());
  const size_t path_end = std::min(url.find('?'), url.size());
  if (path_end < path_start) return bad_url;
  auto endpoint = http::Endpoint::parse(url.substr(0, path_start));
  const auto path = http::percent_decode(url.substr(path_start, path_end - path_start));
  const auto query = http::parse_query(url.substr(std::min(path_end + 1, url.size())));
  if (!endpoint || !path || !query) return bad_url;
  WebhookAddress address{endpoint.take(), path->empty() ? "/" : *path};
  for (const auto& parameter : *query) {
    if (!address.query.insert(parameter).second) return bad_url;
  }
  return address;
}

Webhook::Webhook(std::string name, std::unique_ptr<EventQueue> queue, WebhookSettings settings,
                 LocalStore& store, const Logger& logger)
    : name_(std::move(name)),
      queue_(std::move(queue)),
      store_(store),
      logger_(logger),
      settings_(std::move(settings)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Webhook::configure(WebhookSettings settings) {
  const std::lock_guard lock(mutex_);
  settings_ = std::move(settings);
  is_reconfigured_ = true;
  wake_.notify_all();
}

Result<void> Webhook::push(std::vector<Event> logged, std::vector<Event> unlogged) {
  std::unique_lock lock(mutex_);
  const uint64_t limit = settings_.queue_limit;
  lock.unlock();
  XLFS_TRY(queue_->push(std::move(logged), std::move(unlogged), limit));
  lock.lock();
  wake_.notify_all();
  return {};
}

WebhookStatus Webhook::status() {
  const std::lock_guard lock(mutex_);
  return {name_, queue_->counts(), sent_, error_};
}

Result<void> Webhook::post(const Event& event, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const WebhookSettings settings = settings_;
  is_reconfigured_ = false;
  lock.unlock();
  if (!client_ || client_->endpoint().url != settings.address.endpoint.url) {
    client_.emplace(settings.address.endpoint);
  }
  http::ClientRequest request{.method = "POST",
                              .path = settings.address.path,
                              .query = settings.address.query,
                              .body = webhook_body(event, store_),
                              .sink = [](std::string_view) { return Result<void>(); },
                              .max_reply_bytes = kMiB,
                              .stall_timeout = kStallTimeout,
                              .cancelled = [&stop] { return stop.stop_requested(); }};
  request.headers.set("Content-Type", "application/json");
  if (const std::string& token = settings.auth_token; !token.empty()) {
    const bool names_scheme = token.find(' ') != std::string::npos;
    request.headers.set("Authorization", names_scheme ? token : "Bearer " + token);
  }
  const http::ClientResponse reply = XLFS_TRY(client_->send(request));
  if (!reply.ok()) return Error(ErrorCode::kUnavailable, "it answers ", reply.status);
  lock.lock();
  ++sent_;
  error_.clear();
  return {};
}

Result<void> Webhook::deliver_some(const std::stop_token& stop) {
  const std::vector<Event> events = XLFS_TRY(queue_->front());
  size_t delivered = 0;
  Result<void> result;
  while (delivered < events.size() && !stop.stop_requested()) {
    result = post(events[delivered], stop);
    if (!result) break;
    ++delivered;
  }
  if (delivered > 0) XLFS_TRY(queue_->pop(delivered, events.size()));
  return result;
}

void Webhook::run(const std::stop_token& stop) {
  std::chrono::milliseconds pause = kFirstPause;
  std::unique_lock lock(mutex_);
  while (wake_.wait(lock, stop, [this] { return queue_->counts().queued > 0; }) &&
         !stop.stop_requested()) {
    lock.unlock();
    const Result<void> result = deliver_some(stop);
    lock.lock();
    if (result || stop.stop_requested()) {
      pause = kFirstPause;
      continue;
    }
    if (error_.empty()) {
      logger_.warn("events for notify_webhook:", name_, " wait: ", result.error().message);
    }
    error_ = result.error().message;
    wake_.wait_for(lock, stop, pause, [this] { return std::exchange(is_reconfigured_, false); });
    pause = std::min(pause * 2, kLongestPause);
  }
}

}  // namespace xlfs
