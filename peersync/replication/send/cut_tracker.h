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
    // Absent until there has been a cut since the daemon started.
    std::optional<Cut> latest;
    // The newest batch that holds anything for a peer, among those up to `read_through`.
    BatchId last_change{};
    BatchId read_through{};
    // Every change made on this site up to this time is in the batches up to `last_change`.
    Timestamp settled_until;
    std::optional<Timestamp> oldest_unsettled;
  };

  CutTracker(LocalStore& store, const Clock& clock) : store_(store), clock_(clock) {}

  // Until this is called, no cut is known.
  void start(MountProbe mount);
  // After this call, refresh() no longer asks the mount.
  void stop();
  // This may wait for the mount, so hold no lock that the mount needs.
  View refresh();
  // The latest cut as the last refresh() found it. This never waits for the mount.
  std::optional<Cut> latest();
  // The tracker no longer needs the change log up to this batch.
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
  // Its time is zero until there has been a cut.
  Cut newest_;
  std::mutex latest_mutex_;
  std::optional<Cut> latest_;
};

}  // namespace xlfs
