#pragma once

#include <mutex>

#include "engine/store/local_store.h"
#include "fusefs/history/burst_detector.h"

namespace xlfs {

// Feeds a site's commits to a BurstDetector, and keeps its memory on the drives. Thread-safe.
class BurstWatch final : private ChangeListener {
 public:
  // The references must outlive this object.
  BurstWatch(LocalStore& store, const Clock& clock);
  ~BurstWatch() override;

  std::optional<BurstDetector::Burst> burst();
  // The last snapshot from before the burst, or null.
  std::shared_ptr<const Snapshot> last_good_snapshot();
  Result<void> dismiss();
  // Stores what has been counted. With `only_news`, it does so only if a burst has just begun.
  Result<void> save(bool only_news = false);

 private:
  void on_commit(const CommittedBatch& batch) override;

  LocalStore& store_;
  const Clock& clock_;
  // Held while saving. Taken before `mutex_`.
  std::mutex save_mutex_;
  std::mutex mutex_;
  BurstDetector detector_;
  bool is_unsaved_ = false;
  bool is_burst_unsaved_ = false;
};

}  // namespace xlfs
