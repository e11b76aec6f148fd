#include "peersync/bucket/rule_cache.h"

#include "engine/api/bucket_settings.h"
#include "peersync/bucket/quota_json.h"
#include "peersync/protocol/api_error.h"

namespace xlfs {
namespace {

RuleCache::Rules rules_of(const BucketInfo& bucket) {
  RulesInForce rules;
  bool has_any = false;
  const auto read = [&](std::string_view setting, std::string_view what, auto parse, auto& into) {
    if (bucket.document(setting).empty()) return;
    has_any = true;
    auto parsed = parse(bucket.document(setting));
    if (parsed) {
      into = parsed.take();
    } else {
      rules.warnings.push_back(concat("the ", what, " of bucket ", bucket.name,
                                      " is not in force: ", describe(parsed.error()).message));
    }
  };
  read(settings::kQuota, "quota", parse_quota, rules.quota_bytes);
  read(settings::kLifecycle, "lifecycle", Lifecycle::parse, rules.lifecycle);
  read(settings::kNotification, "notification", Notifications::parse, rules.notifications);
  read(kCorsSetting, "CORS configuration", parse_cors, rules.cors);
  for (const std::string* part : {&rules.lifecycle.unsupported, &rules.notifications.unsupported}) {
    if (part->empty()) continue;
    rules.warnings.push_back(
        concat("bucket ", bucket.name, " asks for ", *part, ", which xlfs does not act on"));
  }
  return has_any ? std::make_shared<const RulesInForce>(std::move(rules)) : nullptr;
}

}  // namespace

RuleCache::RuleCache(SiteStore& store) : store_(store) {
  store_.add_listener(*this);
  if (const auto buckets = store_.buckets()) {
    for (const BucketInfo& bucket : *buckets) reload(bucket.name);
  }
}

RuleCache::~RuleCache() {
  store_.remove_listener(*this);
}

RuleCache::Rules RuleCache::of(std::string_view bucket) {
  const std::shared_lock lock(mutex_);
  const auto found = rules_.find(bucket);
  return found == rules_.end() ? nullptr : found->second;
}

std::map<std::string, RuleCache::Rules, std::less<>> RuleCache::all() {
  const std::shared_lock lock(mutex_);
  return rules_;
}

void RuleCache::on_commit(const CommittedBatch& batch) {
  for (const Change& change : batch.changes) {
    if (change.kind == Change::Kind::kBucketSettingChanged ||
        change.kind == Change::Kind::kBucketRemoved) {
      reload(change.bucket);
    }
  }
}

void RuleCache::reload(const std::string& bucket) {
  const std::lock_guard reloading(reload_mutex_);
  const auto info = store_.bucket(bucket);
  Rules rules = info ? rules_of(*info) : nullptr;
  const std::lock_guard lock(mutex_);
  if (rules) {
    rules_[bucket] = std::move(rules);
  } else {
    rules_.erase(bucket);
  }
}

}  // namespace xlfs
