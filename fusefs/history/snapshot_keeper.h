#pragma once

#include <mutex>

#include "engine/base/schedule.h"
#include "engine/store/local_store.h"
#include "fusefs/posix/volume.h"

namespace xlfs {

// Takes, locks, thins and deletes the snapshots of a site. Thread-safe.
class SnapshotKeeper {
 public:
  // The references must outlive the keeper.
  struct Wiring {
    LocalStore& store;
    Volume& volume;
    PeerView& peers;
    const Clock& clock;
  };
  struct Request {
    // If this is empty, the name is made from the time.
    std::string name;
    std::chrono::milliseconds lock{};
    bool is_scheduled = false;
  };

  explicit SnapshotKeeper(const Wiring& wiring) : wiring_(wiring) {}

  Result<Snapshot> create(const Request& request);
  // Locks a snapshot until that long from now. Fails with kLocked if it is locked for longer.
  Result<Snapshot> lock(std::string_view name, std::chrono::milliseconds duration);
  // Fails with kLocked, or with kNotFound.
  Result<void> remove(std::string_view name);

  // Takes a snapshot if this slot of the schedule has none. A passive site takes none.
  Result<void> take_if_due(const Schedule& schedule, std::chrono::milliseconds lock);
  // Deletes the scheduled snapshots that the schedule no longer keeps, unless they are locked or
  // `spared`. A passive site deletes only those that no other site has.
  Result<void> thin(const Schedule& schedule, const std::function<bool(const Snapshot&)>& spared);
  // Finishes the removal of buckets that no snapshot has any more.
  Result<void> clear_removed_buckets();

 private:
  Result<std::string> name_for(const Request& request) const;
  Result<void> prepare();
  Result<void> clear_bucket(const BucketInfo& bucket);
  bool is_passive() const { return !store_.check_write({}); }

  const Wiring wiring_;
  LocalStore& store_ = wiring_.store;
  const Clock& clock_ = wiring_.clock;
  // Held while a snapshot is taken.
  std::mutex mutex_;
};

}  // namespace xlfs
