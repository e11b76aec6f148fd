#pragma once

#include "peersync/bucket/rule_cache.h"
#include "peersync/bucket/shared_targets.h"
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

  // The notify_webhook settings. The ServerConfig must make no change after stop().
  ConfigSubsystem subsystem();
  // Call it after the subsystem is added.
  void start() { follower_.start(); }
  // Events that are not yet delivered are sent after the next start.
  void stop();

  SharedTargets& shared_targets() { return shared_targets_; }
  bool has_target(std::string_view name);
  // Queues the events of all that has been committed. Call it before changing a rule.
  Result<void> catch_up() { return follower_.catch_up(); }
  // Queues an event that comes from no commit, such as a read. It is durable a moment later.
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
  SharedTargets shared_targets_;
  ChangeFollower follower_;
};

}  // namespace xlfs
