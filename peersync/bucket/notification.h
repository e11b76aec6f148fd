#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/base/result.h"

namespace xlfs {

// Which events a rule or a watcher wants.
struct EventFilter {
  // Such as "s3:ObjectCreated:Put" or "s3:ObjectCreated:*".
  std::vector<std::string> names;
  std::string prefix;
  std::string suffix;

  bool selects(std::string_view name, std::string_view key) const;
};

// Fails unless `name`, which may end in '*', covers an event that is ever raised.
Result<void> check_event_name(std::string_view name);

struct NotificationRule {
  std::string id;
  // The name of a notify_webhook target. The unnamed one is "_".
  std::string target;
  EventFilter filter;
};

// A bucket's notification configuration.
struct Notifications {
  std::vector<NotificationRule> rules;
  // The first thing in the document that is not acted on, such as a target that is no webhook.
  std::string unsupported;

  static Result<Notifications> parse(std::string_view document);
};

// A client's document as it is to be stored. Empty if it has no rule.
Result<std::string> accept_notifications(std::string_view document);

}  // namespace xlfs
