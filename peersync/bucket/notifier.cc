#include "peersync/bucket/notifier.h"

#include <algorithm>
#include <set>

namespace xlfs {
namespace {

constexpr uint64_t kDefaultQueueLimit = 100'000;
constexpr size_t kMaxTargetBytes = 100;
// Limits the raised events that wait in memory. It is reached only while the drives take no writes.
constexpr size_t kMaxRaised = 10'000;

bool is_on(const Metadata& values) {
  return value_of(values, "enable") == "on";
}

Result<WebhookSettings> settings_of(std::string_view target, const Metadata& values) {
  if (target.size() > kMaxTargetBytes) return invalid("a target's name has at most 100 bytes");
  if (!value_of(values, "client_cert").empty() || !value_of(values, "client_key").empty()) {
    return Error(ErrorCode::kUnsupported, "client certificates are not supported; use auth_token");
  }
  const std::string_view token = value_of(values, "auth_token");
  if (!http::is_valid_field("Authorization", token)) {
    return invalid("auth_token has characters that a header cannot carry");
  }
  const uint64_t limit = parse_integer<uint64_t>(value_of(values, "queue_limit")).value_or(0);
  return WebhookSettings{XLFS_TRY(WebhookAddress::parse(value_of(values, "endpoint"))),
                         std::string(token), limit == 0 ? kDefaultQueueLimit : limit};
}

Result<void> check_switch(std::string_view value) {
  if (value == "on" || value == "off") return {};
  return invalid("enable must be on or off");
}

Result<void> check_limit(std::string_view value) {
  if (value.empty() || parse_integer<uint64_t>(value)) return {};
  return invalid("queue_limit must be a number of events");
}

}  // namespace

Notifier::Notifier(RuleCache& rules, LocalStore& store, const Clock& clock, const Logger& logger)
    : rules_(rules),
      store_(store),
      clock_(clock),
      logger_(logger),
      shared_targets_(store, clock, logger, std::bind_front(&Notifier::configure, this)),
      follower_("events", *this, store, logger) {}

ConfigSubsystem Notifier::subsystem() {
  return {
      .name = "notify_webhook",
      .description = "post bucket events to an HTTP endpoint",
      .keys = {{"enable", "off", "on|off", "whether events are queued and posted", check_switch},
               {"endpoint", "", "url", "where to post, such as http://HOST:8080/events"},
               {.name = "auth_token",
                .type = "string",
                .description = "a bearer token, or a whole Authorization header",
                .is_secret = true},
               {"queue_limit", "0", "number", "how many events may wait; 0 means 100000",
                check_limit},
               {"queue_dir", "", "path", "not needed: the queue is always kept, on the drives"},
               {"client_cert", "", "path", "not supported"},
               {"client_key", "", "path", "not supported"}},
      .has_targets = true,
      .check = [](const ConfigTargets& proposed) -> Result<void> {
        for (const auto& [target, values] : proposed) {
          if (is_on(values)) XLFS_TRY(settings_of(target, values));
        }
        return {};
      },
      .apply = [this](const ConfigTargets& in_force) { shared_targets_.set_own(in_force); }};
}

void Notifier::configure(const ConfigTargets& targets) {
  Webhooks before = webhooks();
  // Whatever fails here is tried again by the follower's own thread.
  if (!before.empty()) static_cast<void>(catch_up());
  Webhooks after;
  std::vector<std::string> failures;
  const auto add = [&](const std::string& name, const Metadata& values) -> Result<void> {
    WebhookSettings settings = XLFS_TRY(settings_of(name, values));
    if (const auto known = before.find(name); known != before.end()) {
      known->second->configure(std::move(settings));
      after.insert(*known);
    } else {
      auto queue = XLFS_TRY(EventQueue::open(name, store_, clock_, logger_));
      after[name] =
          std::make_shared<Webhook>(name, std::move(queue), std::move(settings), store_, logger_);
    }
    return {};
  };
  for (const auto& [target, values] : targets) {
    const std::string name = target.empty() ? "_" : target;
    if (const Result<void> added = is_on(values) ? add(name, values) : Result<void>(); !added) {
      failures.push_back(concat("notify_webhook:", name, " is off: ", added.error().message));
      logger_.error(failures.back());
    }
  }
  {
    const std::lock_guard lock(mutex_);
    webhooks_ = std::move(after);
    failures_ = std::move(failures);
  }
  // A first target's place in the log must be saved before the next write. Waiting for the follower
  // also ends its use of a removed webhook, whose queue may then be opened again.
  static_cast<void>(catch_up());
}

void Notifier::stop() {
  follower_.stop();
  Webhooks stopping;
  const std::lock_guard lock(mutex_);
  stopping.swap(webhooks_);
}

Notifier::Webhooks Notifier::webhooks() {
  const std::lock_guard lock(mutex_);
  return webhooks_;
}

bool Notifier::has_target(std::string_view name) {
  const std::lock_guard lock(mutex_);
  return webhooks_.contains(name);
}

bool Notifier::wants_changes() {
  const std::lock_guard lock(mutex_);
  return !webhooks_.empty();
}

// A target is sent an event once, however many of its rules select it.
void Notifier::route(const Event& event, ByTarget& into) {
  const RuleCache::Rules rules = rules_.of(event.bucket);
  if (!rules) return;
  std::set<std::string_view> served;
  for (const NotificationRule& rule : rules->notifications.rules) {
    if (!rule.filter.selects(event.name, event.key) || !served.insert(rule.target).second) continue;
    into[rule.target].emplace_back(event).rule_id = rule.id;
  }
}

void Notifier::raise(Event event) {
  ByTarget routed;
  route(event, routed);
  if (routed.empty()) return;
  {
    const std::lock_guard lock(mutex_);
    for (auto& [target, events] : routed) {
      if (!webhooks_.contains(target) || raised_[target].size() >= kMaxRaised) continue;
      events.front().batch = store_.last_batch();
      raised_[target].push_back(std::move(events.front()));
    }
  }
  follower_.wake();
}

Result<void> Notifier::consume(std::span<const CommittedBatch> batches) {
  ByTarget logged;
  for (const CommittedBatch& batch : batches) {
    for (const Event& event : events_of(batch)) route(event, logged);
  }
  std::unique_lock lock(mutex_);
  ByTarget raised = std::exchange(raised_, {});
  lock.unlock();
  for (const auto& [name, webhook] : webhooks()) {
    XLFS_TRY(webhook->push(std::move(logged[name]), std::move(raised[name])));
  }
  return {};
}

void Notifier::missed_changes() {
  logger_.warn("part of the change log is gone, so some changes may have raised no event");
}

std::vector<WebhookStatus> Notifier::statuses() {
  std::vector<WebhookStatus> statuses;
  for (const auto& webhook : webhooks()) statuses.push_back(webhook.second->status());
  return statuses;
}

std::vector<std::string> Notifier::warnings() {
  std::unique_lock lock(mutex_);
  std::vector<std::string> lines = failures_;
  lock.unlock();
  for (const WebhookStatus& status : statuses()) {
    const std::string name = "notify_webhook:" + status.name;
    if (!status.error.empty()) {
      lines.push_back(concat(name, " takes no events (", status.error, "); ", status.counts.queued,
                             " wait", status.counts.is_full ? ", and new ones are dropped" : ""));
    } else if (status.counts.is_full) {
      lines.push_back(name + " is too slow, so events are dropped; raise its queue_limit");
    }
  }
  for (const auto& [bucket, rules] : rules_.all()) {
    std::set<std::string_view> missing;
    for (const NotificationRule& rule : rules->notifications.rules) {
      if (has_target(rule.target) || !missing.insert(rule.target).second) continue;
      lines.push_back(concat("bucket ", bucket, " sends events to notify_webhook:", rule.target,
                             ", which this site lacks; see `mc admin config set`"));
    }
  }
  return lines;
}

}  // namespace xlfs
