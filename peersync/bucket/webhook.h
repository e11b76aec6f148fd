#pragma once

#include <condition_variable>
#include <thread>

#include "peersync/bucket/event_queue.h"
#include "peersync/http/client.h"

namespace xlfs {

struct WebhookAddress {
  http::Endpoint endpoint;
  std::string path;
  http::Query query;

  // The error does not quote the URL, which may hold a secret.
  static Result<WebhookAddress> parse(std::string_view url);
};

struct WebhookSettings {
  WebhookAddress address;
  std::string auth_token;
  uint64_t queue_limit = 0;
};

// Posts a queue's events, one at a time and each until it is taken. Thread-safe.
class Webhook {
 public:
  // The references must outlive the webhook.
  Webhook(std::string name, std::unique_ptr<EventQueue> queue, WebhookSettings settings,
          LocalStore& store, const Logger& logger);

  // Replaces the settings. A delivery that is failing is tried again at once.
  void configure(WebhookSettings settings);
  // As EventQueue::push.
  Result<void> push(std::vector<Event> logged, std::vector<Event> unlogged);
  WebhookStatus status();

 private:
  void run(const std::stop_token& stop);
  Result<void> deliver_some(const std::stop_token& stop);
  Result<void> post(const Event& event, const std::stop_token& stop);

  const std::string name_;
  const std::unique_ptr<EventQueue> queue_;
  LocalStore& store_;
  const Logger& logger_;
  // Only `thread_` uses the client.
  std::optional<http::Client> client_;

  std::mutex mutex_;
  std::condition_variable_any wake_;
  WebhookSettings settings_;
  bool is_reconfigured_ = false;
  uint64_t sent_ = 0;
  std::string error_;
  std::jthread thread_;
};

}  // namespace xlfs
