#pragma once

#include <mutex>

#include "engine/store/local_store.h"
#include "peersync/replication/wire/hooks.h"
#include "peersync/replication/wire/work.h"

namespace xlfs {

// Follows the change log to know the newest state of the store that the mount's programs really
// passed through. Thread-safe.
class CutTracker {
 public:
  struct View {
    // Absent until there has been one since the start.
    std::optional<Cut> latest;
    // The newest batch that holds anything for a peer.
    BatchId last_change{};
    // All that was done here up to this time is in the batches up to `last_change`.
    Timestamp settled_until;
    std::optional<Timestamp> oldest_unsettled;
  };

  CutTracker(LocalStore& store, const Clock& clock) : store_(store), clock_(clock) {}

  // Until this is called, no cut is known.
  void start(MountProbe mount);
  // The mount is not asked again.
  void stop();
  // May wait for the mount, so hold no lock that it needs.
  View refresh();
  // As the last refresh() found it. It waits for nothing.
  std::optional<Cut> latest();
  // The log is no longer needed up to here.
  BatchId position() const { return position_; }
  void ask_for_cut() const;

 private:
  void read_log(BatchId end);

  LocalStore& store_;
  const Clock& clock_;
  MountProbe mount_{.oldest_unsettled = [] { return Timestamp(); }};
  std::atomic<BatchId> position_{};

  // Taken before `latest_mutex_`.
  std::mutex mutex_;
  BatchId last_change_{};
  // Dated zero until there is one.
  Cut newest_;
  std::mutex latest_mutex_;
  std::optional<Cut> latest_;
};

}  // namespace xlfs
