#pragma once

#include <deque>

#include "engine/roster/roster.h"

namespace xlfs {

// The pools of a site, and the erasure sets that they are made of. Thread-safe.
//
// As in MinIO, a key may be in any pool, and within a pool a hash of its name gives its set. The
// sets do not change while the store is open. Adding or removing a pool only changes the list on
// the drives, and the next opening acts on it.
class Pools {
 public:
  // A pool that is in use.
  struct Pool {
    // Its place in PoolRecord::pools.
    size_t index = 0;
    std::vector<Roster*> sets;
    std::atomic<PoolState> state = PoolState::kActive;

    Roster& set_for(std::string_view object_path) const;
    bool takes_new_keys() const { return state == PoolState::kActive; }
  };

  // kLookOnly writes nothing at all, and leaves every drive offline but readable.
  enum class Access { kUse, kLookOnly };
  // Writes nothing unless every check passes. Afterwards the site's drives are locked and
  // reachable, and those that could be prepared are online. None is current yet. The options and
  // the logger must outlive the result. Defined in pools_opening.cc.
  static Result<std::unique_ptr<Pools>> open(const std::vector<std::shared_ptr<Drive>>& given,
                                             const LocalStoreOptions& options, const Logger& logger,
                                             Access access = Access::kUse);

  const std::deque<Pool>& pools() const { return pools_; }
  const std::vector<Roster*>& sets() const { return sets_; }
  bool is_one_set() const { return sets_.size() == 1; }
  bool has(SetId id) const { return rosters_.contains(id); }
  Roster& roster(SetId id) const { return *rosters_.at(id); }
  DriveSet& drives(SetId id) const { return roster(id).drives(); }
  const Pool& pool_of(SetId id) const;
  // The sets that may have the key: one of each pool.
  std::vector<SetId> sets_for(std::string_view object_path) const;
  bool is_any_draining() const;
  Roster& log_set() const { return roster(log_set_); }

  const Uuid& deployment() const { return sets_.front()->deployment(); }
  const DriveState& start_state() const { return log_set().start_state(); }
  // Whether .minio.sys was once lost, and with it the settings of the buckets.
  bool was_recovered() const { return was_recovered_; }
  // What the opening found that needs a person.
  const std::vector<std::string>& problems() const { return problems_; }

  // Runs `job` on the drives of several sets at once, as DriveSet::write() does for one.
  using Job = std::function<Result<void>(Drive&, SetId, int position)>;
  BySet<DriveMask> write(const BySet<DriveMask>& drives, const Job& job,
                         DriveSet::Pace pace = DriveSet::Pace::kUsual) const;
  BySet<DriveMask> online() const;
  Result<void> check_write_quorum(const BySet<DriveMask>& drives) const;

  // The next four change the list on the drives. After a failure the change may still take effect
  // at the next opening.
  PoolRecord record() const;
  // Lists the empty drives at `paths` as a pool that is joining.
  Result<void> add(const std::vector<std::string>& paths, std::optional<int> parity);
  // `change` gets the state of the pool at that index, and may refuse to change it.
  Result<void> change_state(size_t index, const std::function<Result<void>(PoolState&)>& change);
  // Records that the logs are now on `log_set`, and that the emptied pools are no longer needed.
  // Afterwards this object must only be destroyed.
  Result<void> finish_changes(SetId log_set);

 private:
  class Opening;

  explicit Pools(const LocalStoreOptions& options) : options_(options) {}
  Result<void> check_new_drives(const std::vector<std::string>& paths) const;
  // These two need mutex_.
  PoolRecord with_present_paths() const;
  Result<void> store(PoolRecord next);

  const LocalStoreOptions& options_;
  BySet<std::unique_ptr<Roster>> rosters_;
  std::vector<Roster*> sets_;
  std::deque<Pool> pools_;
  SetId log_set_{};
  bool was_recovered_ = false;
  std::vector<std::string> problems_;

  mutable std::mutex mutex_;
  PoolRecord record_;
};

}  // namespace xlfs
