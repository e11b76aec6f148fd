#pragma once

#include "engine/api/fence.h"
#include "engine/scan/scan_visitor.h"
#include "engine/store/local_store.h"
#include "peersync/bucket/rule_cache.h"

namespace xlfs {

// Carries out each bucket's lifecycle rules, wherever a client would be allowed to write.
class LifecycleVisitor : public ScanVisitor {
 public:
  // Aborts the uploads in a bucket that `is_due` picks.
  using UploadAborter = std::function<void(
      std::string_view bucket, const std::function<bool(std::string_view key, Timestamp)>& is_due)>;

  // The references must outlive the visitor.
  LifecycleVisitor(RuleCache& rules, LocalStore& store, const Clock& clock, const Logger& logger)
      : rules_(rules), store_(store), clock_(clock), logger_(logger) {}

  // The visitor does nothing before attach(). The fence must last as long as the scanner runs.
  // detach() waits for a call of `abort_uploads` in progress. Both are thread-safe.
  void attach(Fence& fence, UploadAborter abort_uploads);
  void detach();

  void begin_cycle(bool resumed) override;
  void visit(std::string_view bucket, std::string_view key,
             std::span<const ObjectVersion> versions) override;

 private:
  Result<void> expire_past(const Lifecycle& lifecycle, std::string_view bucket,
                           std::string_view key, std::span<const ObjectVersion> versions);
  Result<void> expire_current(const RuleCache::Rules& rules, Fence& fence, const KeyScope& object,
                              const ObjectVersion& current);

  RuleCache& rules_;
  LocalStore& store_;
  const Clock& clock_;
  const Logger& logger_;

  std::mutex mutex_;
  Fence* fence_ = nullptr;
  UploadAborter abort_uploads_;
};

}  // namespace xlfs
