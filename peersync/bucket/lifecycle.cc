#include "peersync/bucket/lifecycle.h"

#include <algorithm>
#include <set>

#include "engine/api/metadata_keys.h"
#include "engine/base/time_format.h"
#include "peersync/bucket/strict_xml.h"
#include "peersync/http/syntax.h"
#include "peersync/protocol/api_error.h"

namespace xlfs {
namespace {

constexpr size_t kMaxRules = 1000;
constexpr size_t kMaxIdBytes = 255;
constexpr uint64_t kMaxCount = INT32_MAX;

// S3 counts whole days, and then waits for the next midnight in UTC.
Timestamp days_after(Timestamp start, uint64_t days) {
  using std::chrono::floor;
  const int64_t last = floor<std::chrono::days>(Timestamp::max()).time_since_epoch().count();
  const int64_t day =
      floor<std::chrono::days>(start).time_since_epoch().count() + static_cast<int64_t>(days) + 1;
  return Timestamp(std::chrono::days(std::min(day, last)));
}

Result<void> read_conditions(const XmlElement& filter, LifecycleRule& rule) {
  XLFS_TRY(
      check_children(filter, {"Prefix", "ObjectSizeGreaterThan", "ObjectSizeLessThan"}, {"Tag"}));
  if (const XmlElement* prefix = filter.find("Prefix")) {
    if (!prefix->children.empty()) return malformed("Prefix takes text, not elements");
    rule.prefix = prefix->text;
  }
  rule.larger_than_bytes = XLFS_TRY(number_in(filter, "ObjectSizeGreaterThan", 0, INT64_MAX));
  rule.smaller_than_bytes = XLFS_TRY(number_in(filter, "ObjectSizeLessThan", 1, INT64_MAX));
  if (rule.larger_than_bytes.value_or(0) >= rule.smaller_than_bytes.value_or(UINT64_MAX)) {
    return invalid("ObjectSizeGreaterThan must be below ObjectSizeLessThan");
  }
  for (const XmlElement& tag : filter.children) {
    if (tag.name != "Tag") continue;
    XLFS_TRY(check_children(tag, {"Key", "Value"}));
    if (tag.text_of("Key").empty()) return invalid("a Tag needs a Key");
    if (!rule.tags.emplace(tag.text_of("Key"), tag.text_of("Value")).second) {
      return invalid("a filter names the tag ", tag.text_of("Key"), " twice");
    }
  }
  return {};
}

Result<void> read_filter(const XmlElement& element, LifecycleRule& rule) {
  const XmlElement* filter = element.find("Filter");
  if (const XmlElement* prefix = element.find("Prefix")) {
    if (!prefix->children.empty()) return malformed("Prefix takes text, not elements");
    if (filter != nullptr && !prefix->text.empty()) {
      return malformed("a Rule takes a Filter or a Prefix, not both");
    }
    rule.prefix = prefix->text;
  }
  if (filter == nullptr) return {};
  if (filter->children.size() > 1) return malformed("put several conditions of a Filter in And");
  const XmlElement* all = filter->find("And");
  return read_conditions(all != nullptr ? *all : *filter, rule);
}

Result<void> read_expiration(const XmlElement& element, LifecycleRule& rule) {
  XLFS_TRY(check_children(
      element, {"Days", "Date", "ExpiredObjectDeleteMarker", "ExpiredObjectAllVersions"}));
  rule.days = XLFS_TRY(number_in(element, "Days", 1, kMaxCount));
  rule.removes_lone_markers = XLFS_TRY(flag_in(element, "ExpiredObjectDeleteMarker"));
  if (element.find("Date") != nullptr) {
    rule.date = parse_rfc3339(trim(element.text_of("Date")));
    if (!rule.date || *rule.date != std::chrono::floor<std::chrono::days>(*rule.date)) {
      return invalid("Date must be a midnight in UTC, such as 2026-03-01T00:00:00Z");
    }
  }
  if (element.children.empty() || (rule.days && rule.date) ||
      (rule.removes_lone_markers && (rule.days || rule.date))) {
    return malformed("Expiration takes one of Days, Date and ExpiredObjectDeleteMarker");
  }
  if (rule.removes_lone_markers && !rule.tags.empty()) {
    return invalid("delete markers have no tags; give ExpiredObjectDeleteMarker a rule of its own");
  }
  return {};
}

// Leaves `unsupported` alone unless the rule has such an action.
Result<void> read_actions(const XmlElement& element, LifecycleRule& rule,
                          std::string& unsupported) {
  bool acts = false;
  for (const XmlElement& action : element.children) {
    if (action.name == "Expiration") {
      XLFS_TRY(read_expiration(action, rule));
      if (XLFS_TRY(flag_in(action, "ExpiredObjectAllVersions"))) {
        unsupported = "ExpiredObjectAllVersions";
      }
    } else if (action.name == "NoncurrentVersionExpiration") {
      XLFS_TRY(check_children(action, {"NoncurrentDays", "NewerNoncurrentVersions"}));
      rule.noncurrent_days = XLFS_TRY(number_in(action, "NoncurrentDays", 1, kMaxCount));
      const auto kept = XLFS_TRY(number_in(action, "NewerNoncurrentVersions", 0, kMaxCount));
      if (kept.value_or(0) > 0) rule.noncurrent_versions_kept = kept;
      if (!rule.noncurrent_days && !rule.noncurrent_versions_kept) {
        return malformed(action.name, " needs NoncurrentDays or NewerNoncurrentVersions");
      }
    } else if (action.name == "AbortIncompleteMultipartUpload") {
      XLFS_TRY(check_children(action, {"DaysAfterInitiation"}));
      rule.upload_days = XLFS_TRY(number_in(action, "DaysAfterInitiation", 1, kMaxCount));
      if (!rule.upload_days) return malformed(action.name, " needs DaysAfterInitiation");
      if (!rule.tags.empty() || rule.larger_than_bytes || rule.smaller_than_bytes) {
        return invalid(action.name, " can be filtered by prefix only");
      }
    } else if (action.name.ends_with("Transition") || action.name == "DelMarkerExpiration") {
      unsupported = action.name;
    } else {
      continue;
    }
    acts = true;
  }
  if (!acts) return api_error(ApiCode::kInvalidRequest, "a Rule needs at least one action");
  return {};
}

Result<Lifecycle> read_lifecycle(const XmlElement& root) {
  XLFS_TRY(check_children(root, {"ExpiryUpdatedAt"}, {"Rule"}));
  if (root.find("Rule") == nullptr) return malformed("a lifecycle needs at least one Rule");
  Lifecycle lifecycle;
  std::set<std::string, std::less<>> ids;
  size_t count = 0;
  for (const XmlElement& element : root.children) {
    if (element.name != "Rule") continue;
    if (++count > kMaxRules) return invalid("a lifecycle has at most 1,000 rules");
    XLFS_TRY(check_children(
        element,
        {"ID", "Status", "Prefix", "Filter", "Expiration", "NoncurrentVersionExpiration",
         "AbortIncompleteMultipartUpload", "DelMarkerExpiration"},
        {"Transition", "NoncurrentVersionTransition"}));
    LifecycleRule rule{.id = std::string(trim(element.text_of("ID")))};
    if (rule.id.size() > kMaxIdBytes) return invalid("a rule's ID has at most 255 bytes");
    if (!rule.id.empty() && !ids.insert(rule.id).second) {
      return invalid("two rules have the ID ", rule.id);
    }
    const std::string_view status = trim(element.text_of("Status"));
    if (status != "Enabled" && status != "Disabled") {
      return malformed("a rule's Status must be Enabled or Disabled");
    }
    XLFS_TRY(read_filter(element, rule));
    XLFS_TRY(read_actions(element, rule, lifecycle.unsupported));
    if (status == "Enabled") lifecycle.rules.push_back(std::move(rule));
  }
  return lifecycle;
}

bool has_tags(const ObjectVersion& version, const Metadata& wanted) {
  if (wanted.empty()) return true;
  const auto tags = http::parse_query(value_of(version.user, keys::kTagging));
  return tags && std::ranges::all_of(wanted, [&](const auto& tag) {
           return std::count(tags->begin(), tags->end(), http::Parameters::value_type(tag)) > 0;
         });
}

bool selects(const LifecycleRule& rule, std::string_view key, const ObjectVersion& version) {
  if (!key.starts_with(rule.prefix)) return false;
  if (version.delete_marker) return rule.tags.empty();
  if (rule.larger_than_bytes && version.size_bytes <= *rule.larger_than_bytes) return false;
  if (rule.smaller_than_bytes && version.size_bytes >= *rule.smaller_than_bytes) return false;
  return has_tags(version, rule.tags);
}

// Lifecycle spares the file system's records, and directory markers that carry a mode, since their
// owner and mode guard the files that stay.
bool is_exempt(std::string_view key, const ObjectVersion& version) {
  return key.starts_with(keys::kRecordPrefix) ||
         (key.ends_with('/') && version.user.contains(keys::kMode));
}

}  // namespace

Result<Lifecycle> Lifecycle::parse(std::string_view document) {
  return read_lifecycle(XLFS_TRY(parse_xml(document, "LifecycleConfiguration")));
}

std::optional<Expiry> Lifecycle::expiry_of(std::string_view key,
                                           const ObjectVersion& current) const {
  if (current.delete_marker || is_exempt(key, current)) return std::nullopt;
  std::optional<Expiry> earliest;
  for (const LifecycleRule& rule : rules) {
    if ((!rule.days && !rule.date) || !selects(rule, key, current)) continue;
    const Timestamp at = rule.date ? *rule.date : days_after(current.stamp, *rule.days);
    if (!earliest || at < earliest->at) earliest = {at, rule.id};
  }
  return earliest;
}

bool Lifecycle::expires_noncurrent(std::string_view key, const ObjectVersion& version,
                                   Timestamp replaced_at, uint64_t newer, Timestamp now) const {
  return !is_exempt(key, version) && std::ranges::any_of(rules, [&](const auto& rule) {
    return (rule.noncurrent_days || rule.noncurrent_versions_kept) &&
           newer >= rule.noncurrent_versions_kept.value_or(0) &&
           (!rule.noncurrent_days || days_after(replaced_at, *rule.noncurrent_days) <= now) &&
           selects(rule, key, version);
  });
}

bool Lifecycle::expires_marker(std::string_view key, const ObjectVersion& marker,
                               Timestamp now) const {
  return !is_exempt(key, marker) && std::ranges::any_of(rules, [&](const auto& rule) {
    const bool is_old = rule.days && days_after(marker.stamp, *rule.days) <= now;
    return (rule.removes_lone_markers || is_old) && selects(rule, key, marker);
  });
}

bool Lifecycle::expires_upload(std::string_view key, Timestamp begun_at, Timestamp now) const {
  return std::ranges::any_of(rules, [&](const LifecycleRule& rule) {
    return rule.upload_days && key.starts_with(rule.prefix) &&
           days_after(begun_at, *rule.upload_days) <= now;
  });
}

Result<std::string> accept_lifecycle(std::string_view document) {
  XmlElement root = XLFS_TRY(parse_xml(document, "LifecycleConfiguration"));
  if (const std::string action = XLFS_TRY(read_lifecycle(root)).unsupported; !action.empty()) {
    return not_implemented("the lifecycle action ", action);
  }
  std::erase_if(root.children, [](const XmlElement& child) { return child.name != "Rule"; });
  for (XmlElement& rule : root.children) {
    if (!trim(rule.text_of("ID")).empty()) continue;
    std::erase_if(rule.children, [](const XmlElement& child) { return child.name == "ID"; });
    rule.children.insert(rule.children.begin(), XmlElement{"ID", Uuid::random().str()});
  }
  return plain_xml(root);
}

}  // namespace xlfs
