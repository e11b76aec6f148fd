#include "peersync/bucket/notification.h"

#include <algorithm>
#include <array>

#include "peersync/bucket/strict_xml.h"
#include "peersync/protocol/api_error.h"

namespace xlfs {
namespace {

constexpr size_t kMaxEventRules = 100;
constexpr size_t kMaxAffixBytes = 1024;
constexpr size_t kMaxEventRuleIdBytes = 255;

constexpr std::array<std::string_view, 14> kEventNames = {
    "s3:ObjectCreated:Put",
    "s3:ObjectCreated:Post",
    "s3:ObjectCreated:Copy",
    "s3:ObjectCreated:CompleteMultipartUpload",
    "s3:ObjectCreated:PutTagging",
    "s3:ObjectCreated:DeleteTagging",
    "s3:ObjectCreated:PutRetention",
    "s3:ObjectCreated:PutLegalHold",
    "s3:ObjectRemoved:Delete",
    "s3:ObjectRemoved:DeleteMarkerCreated",
    "s3:ObjectAccessed:Get",
    "s3:ObjectAccessed:Head",
    "s3:BucketCreated:*",
    "s3:BucketRemoved:*"};

bool covers(std::string_view pattern, std::string_view name) {
  if (!pattern.ends_with(":*")) return pattern == name;
  return name.starts_with(pattern.substr(0, pattern.size() - 1));
}

Result<void> read_affixes(const XmlElement& element, EventFilter& filter) {
  XLFS_TRY(check_children(element, {"S3Key"}));
  if (element.children.empty()) return {};
  XLFS_TRY(check_children(element.children.front(), {}, {"FilterRule"}));
  for (const XmlElement& rule : element.children.front().children) {
    XLFS_TRY(check_children(rule, {"Name", "Value"}));
    const std::string name = to_lower(trim(rule.text_of("Name")));
    if (name != "prefix" && name != "suffix") {
      return invalid("a FilterRule's Name must be prefix or suffix");
    }
    std::string& affix = name == "prefix" ? filter.prefix : filter.suffix;
    if (!affix.empty()) return invalid("a Filter takes only one ", name);
    affix = rule.text_of("Value");
    if (affix.size() > kMaxAffixBytes) return invalid("a ", name, " has at most 1,024 bytes");
  }
  return {};
}

Result<void> read_rule(const XmlElement& element, Notifications& into) {
  XLFS_TRY(check_children(element, {"Id", "Queue", "Filter"}, {"Event"}));
  NotificationRule rule{.id = std::string(trim(element.text_of("Id")))};
  if (rule.id.size() > kMaxEventRuleIdBytes) return invalid("a rule's Id has at most 255 bytes");
  if (const XmlElement* filter = element.find("Filter")) {
    XLFS_TRY(read_affixes(*filter, rule.filter));
  }
  if (element.find("Event") == nullptr) return malformed("a QueueConfiguration needs an Event");
  for (const XmlElement& event : element.children) {
    if (event.name != "Event") continue;
    const std::string_view name = trim(event.text);
    if (check_event_name(name) && name.starts_with("s3:Object")) {
      rule.filter.names.emplace_back(name);
    } else {
      into.unsupported = concat("the event '", name, "'");
    }
  }

  const std::vector<std::string_view> arn = split(trim(element.text_of("Queue")), ':');
  if (arn.size() != 6 || arn[0] != "arn" || arn[1] != "minio" || arn[2] != "sqs" ||
      arn[4].empty()) {
    return invalid("a Queue must be arn:minio:sqs::NAME:webhook");
  }
  if (arn[5] != "webhook") {
    into.unsupported = concat("a target of the kind '", arn[5], "'");
    return {};
  }
  rule.target = arn[4];
  into.rules.push_back(std::move(rule));
  return {};
}

Result<Notifications> read_notifications(const XmlElement& root) {
  if (root.children.size() > kMaxEventRules) return invalid("a bucket has at most 100 event rules");
  XLFS_TRY(
      check_children(root, {"EventBridgeConfiguration"},
                     {"QueueConfiguration", "TopicConfiguration", "CloudFunctionConfiguration"}));
  Notifications notifications;
  for (const XmlElement& element : root.children) {
    if (element.name == "QueueConfiguration") {
      XLFS_TRY(read_rule(element, notifications));
    } else {
      notifications.unsupported = element.name;
    }
  }
  return notifications;
}

}  // namespace

bool EventFilter::selects(std::string_view name, std::string_view key) const {
  return key.starts_with(prefix) && key.ends_with(suffix) &&
         std::ranges::any_of(names,
                             [name](const std::string& pattern) { return covers(pattern, name); });
}

Result<void> check_event_name(std::string_view name) {
  if (name != "s3:*" && std::ranges::any_of(kEventNames, [name](std::string_view known) {
        return covers(name, known);
      })) {
    return {};
  }
  return invalid("'", name, "' is not an event that xlfs raises; see xlfs-buckets(7)");
}

Result<Notifications> Notifications::parse(std::string_view document) {
  return read_notifications(XLFS_TRY(parse_xml(document, "NotificationConfiguration")));
}

Result<std::string> accept_notifications(std::string_view document) {
  const XmlElement root = XLFS_TRY(parse_xml(document, "NotificationConfiguration"));
  const Notifications notifications = XLFS_TRY(read_notifications(root));
  if (!notifications.unsupported.empty()) return not_implemented(notifications.unsupported);
  return notifications.rules.empty() ? std::string() : plain_xml(root);
}

}  // namespace xlfs
