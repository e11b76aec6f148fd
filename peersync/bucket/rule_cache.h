#pragma once

#include <mutex>
#include <shared_mutex>

#include "engine/api/site_store.h"
#include "peersync/bucket/cors_rules.h"
#include "peersync/bucket/lifecycle.h"
#include "peersync/bucket/notification.h"

namespace xlfs {

// What a bucket's settings ask of this site.
struct RulesInForce {
  // 0 for no limit.
  uint64_t quota_bytes = 0;
  Lifecycle lifecycle;
  Notifications notifications;
  std::vector<CorsRule> cors;
  // One line for each setting that is not wholly in force. Only MinIO can store such a setting.
  std::vector<std::string> warnings;
};

// Keeps every bucket's rules parsed, whoever changes them. Thread-safe, and does no I/O.
class RuleCache : ChangeListener {
 public:
  using Rules = std::shared_ptr<const RulesInForce>;

  // The store must outlive it.
  explicit RuleCache(SiteStore& store);
  ~RuleCache() override;

  // Null for a bucket that has no quota, lifecycle, notification or CORS.
  Rules of(std::string_view bucket);
  std::map<std::string, Rules, std::less<>> all();

 private:
  void on_commit(const CommittedBatch& batch) override;
  void reload(const std::string& bucket);

  SiteStore& store_;
  // Held through a reload, so that an older one cannot finish last. Taken before `mutex_`.
  std::mutex reload_mutex_;
  std::shared_mutex mutex_;
  std::map<std::string, Rules, std::less<>> rules_;
};

}  // namespace xlfs
