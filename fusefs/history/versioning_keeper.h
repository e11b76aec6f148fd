#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "engine/api/site_store.h"
#include "engine/base/logger.h"

namespace xlfs {

// Switches versioning on in the buckets that exist, or only in `only_bucket` unless that is empty.
Result<void> version_all_buckets(SiteStore& store, std::string_view only_bucket, Timestamp now);

// Switches versioning on in every bucket, for the `history` option: at once in those that exist,
// and just after its creation in one that an S3 client makes.
class VersioningKeeper final : private ChangeListener {
 public:
  // If `only_bucket` is not empty, other buckets are left alone. The references must outlive this.
  VersioningKeeper(SiteStore& store, std::string only_bucket, const Clock& clock,
                   const Logger& logger);
  ~VersioningKeeper() override;

 private:
  void on_commit(const CommittedBatch& batch) override;
  void watch(const std::stop_token& stop, bool failed);
  // Gives true on success.
  bool enable_or_warn();

  SiteStore& store_;
  const std::string only_bucket_;
  const Clock& clock_;
  const Logger& logger_;

  std::mutex mutex_;
  std::condition_variable_any wake_;
  bool buckets_changed_ = false;
  // A listener may not commit, so this thread does.
  std::jthread thread_;
};

}  // namespace xlfs
