#pragma once

#include <condition_variable>
#include <thread>

#include "engine/store/local_store.h"

namespace xlfs {

// What `mc admin heal` has asked for.
struct HealScope {
  // Empty for the whole site.
  std::string bucket;
  // With `is_recursive`, a prefix. Otherwise one key, or "" for the bucket's settings alone.
  std::string key;
  bool is_recursive = false;
  bool is_deep = false;

  friend bool operator==(const HealScope&, const HealScope&) = default;
};

// What has come of one version, or of a bucket's settings.
struct HealedItem {
  // Counts from 1.
  uint64_t number = 0;
  std::string bucket;
  // Empty for the bucket's settings.
  std::string key;
  VersionId version;
  uint64_t size_bytes = 0;
  // Why it cannot be rebuilt, or "".
  std::string loss;
  std::set<std::string> mended_drives;
};

// Heals key after key on a thread of its own, and keeps the results until they are taken. It gives
// up if many have waited for a minute. Thread-safe.
class HealJob {
 public:
  // The store must outlive the job. Destroying the job stops it.
  HealJob(LocalStore& store, HealScope scope);

  const HealScope& scope() const { return scope_; }
  bool has_ended();

  struct News {
    std::vector<HealedItem> items;
    // Set if these are the last items.
    std::optional<Result<void>> outcome;
  };
  // Waits a moment for the end, so that a short job needs only one call.
  News take_news();

 private:
  Result<void> run();
  Result<void> heal_bucket(const std::string& bucket);
  Result<void> heal_tree(const std::string& bucket);
  Result<void> heal_key(const std::string& bucket, const std::string& key);
  Result<void> add(HealedItem item);

  LocalStore& store_;
  const HealScope scope_;
  // Only the thread uses these two.
  HealOptions options_;
  std::stop_token stop_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  News news_;
  uint64_t count_ = 0;
  std::jthread thread_;
};

}  // namespace xlfs
