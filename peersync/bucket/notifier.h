#pragma once

#include "peersync/bucket/rule_cache.h"
#include "peersync/bucket/webhook.h"
#include "peersync/state/change_follower.h"
#include "peersync/state/server_config.h"

namespace xlfs {

// Turns the change log into events, and queues each for the webhooks whose rules select it.
// Thread-safe.
class Notifier : ChangeConsumer {
 public:
  // The references must outlive the notifier.
  Notifier(RuleCache& rules, LocalStore& store, const Clock& clock, const Logger& logger);
  ~Notifier() override { stop(); }

  // notify_webhook, for a ServerConfig that makes no change after stop().
  ConfigSubsystem subsystem();
  // After the subsystem is added.
  void start() { follower_.start(); }
  // What is not yet delivered is after the next start.
  void stop();

  bool has_target(std::string_view name);
  // Queues the events of all that has been committed. Call it before changing a rule.
  Result<void> catch_up() { return follower_.catch_up(); }
  // For an event that no commit stands behind. It is durable a moment later.
  void raise(Event event);

  std::vector<WebhookStatus> statuses();
  // One line for each target that is not being served.
  std::vector<std::string> warnings();

 private:
  using Webhooks = std::map<std::string, std::shared_ptr<Webhook>, std::less<>>;
  using ByTarget = std::map<std::string, std::vector<Event>, std::less<>>;

  bool wants_changes() override;
  Result<void> consume(std::span<const CommittedBatch> batches) override;
  void missed_changes() override;

  void configure(const ConfigTargets& targets);
  void route(const Event& event, ByTarget& into);
  Webhooks webhooks();

  RuleCache& rules_;
  LocalStore& store_;
  const Clock& clock_;
  const Logger& logger_;

  std::mutex mutex_;
  Webhooks webhooks_;
  std::vector<std::string> failures_;
  ByTarget raised_;
  ChangeFollower follower_;
};

}  // namespace xlfs
