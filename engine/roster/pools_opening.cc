// Pools::open: the checks of all sets before anything is written, then formatting or taking over.

#include <algorithm>

#include "engine/roster/format_recovery.h"
#include "engine/roster/minio_pools.h"
#include "engine/roster/pools.h"
#include "engine/roster/set_opening.h"

namespace xlfs {
namespace {

// Peers may have seen batches that no drive's state counts, so a new epoch starts well past them.
constexpr uint64_t kBatchesSkippedPerEpoch = 1'000'000;

std::vector<std::shared_ptr<Drive>> drives_in(std::span<const Sighting> seen) {
  std::vector<std::shared_ptr<Drive>> drives;
  for (const Sighting& one : seen) drives.push_back(one.drive);
  return drives;
}

}  // namespace

class Pools::Opening {
 public:
  Opening(SiteMap map, const LocalStoreOptions& options, const Logger& logger)
      : map_(std::move(map)), options_(options), logger_(logger), pools_(new Pools(options)) {}

  // Locks the drives. Gives false if another daemon has changed the pools since the survey.
  Result<bool> check() {
    if (!map_.has_pools) XLFS_TRY(check_set(SetId{}, std::nullopt, options_.parity));
    for (const PoolRecord::Pool& pool : record_.pools) {
      if (pool.state == PoolState::kDrained || pool.state == PoolState::kJoining) continue;
      for (const PoolRecord::Set& set : pool.sets) {
        XLFS_TRY(check_set(set.id, record_.format_of(pool, set),
                           pool.parity ? pool.parity : options_.parity));
        if (!sets_[set.id]->is_new()) continue;
        return Error(ErrorCode::kNoQuorum, "the site also has a pool at ",
                     map_.sets[set.id].front().drive->name(),
                     ", and none of its drives is there; mount its disks, or name them all");
      }
    }
    for (const auto& [id, set] : sets_) {
      if (set->pools_revision() > record_.revision) return false;
      const DriveState& own = set->roster().start_state();
      if (std::tie(own.epoch, own.applied) >= std::tie(start_.epoch, start_.applied)) start_ = own;
      minio_has_run_ = minio_has_run_ || set->minio_has_run();
      pools_->was_recovered_ = pools_->was_recovered_ || set->was_recovered();
    }
    if (!is_new_site()) XLFS_TRY(check_no_pool_is_left_out());
    return true;
  }

  Result<std::unique_ptr<Pools>> look_only() {
    if (is_new_site()) return invalid("these drives are empty, so there is nothing to check");
    for (const auto& [id, set] : sets_) set->look_only();
    return assemble();
  }

  Result<std::unique_ptr<Pools>> start() {
    if (minio_has_run_ && start_.epoch != 0) {
      logger_.warn("MinIO has run on these drives since xlfs did, so they will be rescanned");
      start_.applied += kBatchesSkippedPerEpoch;
    }
    if (minio_has_run_ || is_new_site()) {
      ++start_.epoch;
      start_.journal_mark = 0;
    }
    for (const auto& [id, set] : sets_) {
      if (set->is_new()) {
        XLFS_TRY(set->format(start_));
      } else {
        minio_has_run_ ? set->take_over(start_) : set->resume(start_);
      }
    }
    const PoolRecord listed = record_;
    std::erase_if(record_.pools, [this](const auto& pool) { return !joins_if_due(pool); });
    for (PoolRecord::Pool& pool : record_.pools) {
      if (pool.state == PoolState::kJoining) pool.state = PoolState::kActive;
      // MinIO knows nothing of a drain, and may have put new objects there.
      if (pool.state == PoolState::kEmptied && minio_has_run_) pool.state = PoolState::kDraining;
    }
    std::unique_ptr<Pools> pools = assemble();
    if (!map_.has_pools) return pools;
    const PoolRecord present = pools->with_present_paths();
    if (present != listed || present.revision == 0) {
      XLFS_TRY(pools->store(present));
      return pools;
    }
    // A crash may have left the list on only a few drives. A set that cannot take it takes no
    // other write either.
    for (Roster* set : pools->sets_) std::ignore = set->write_pools(present);
    return pools;
  }

 private:
  bool is_new_site() const { return sets_.begin()->second->is_new(); }

  Result<void> check_set(SetId id, std::optional<DriveFormat> format, std::optional<int> parity) {
    const std::vector<Sighting>& drives = map_.sets.at(id);
    const int chosen = XLFS_TRY(choose_parity(drives.size(), parity));
    auto set = XLFS_TRY(
        SetOpening::check(id, drives_in(drives), std::move(format), chosen, options_, logger_));
    sets_[id] = std::move(set);
    return {};
  }

  // Each pool has only some of the objects, so a site must not run without one.
  Result<void> check_no_pool_is_left_out() {
    if (!minio_has_run_ && start_.pools_revision > record_.revision && record_.revision == 0) {
      return Error(ErrorCode::kCorrupt, "these drives belong to a site of several pools, but have ",
                   "lost its list of them; name the drives of another pool too");
    }
    if (!minio_has_run_ && map_.has_pools) return {};
    const auto is_in_use = [this](const auto& pool) { return sets_.contains(pool.sets[0].id); };
    const auto given = std::max<size_t>(std::ranges::count_if(record_.pools, is_in_use), 1);
    for (const auto& [id, set] : sets_) {
      Result<size_t> count = count_minio_pools(set->roster().drives(), set->recognised());
      if (count && *count > given) {
        count = Error(ErrorCode::kUnsupported, "these drives are ",
                      given == 1 ? "one" : concat(given), " of ", *count,
                      " pools of a MinIO deployment, and have only some of its objects; name the ",
                      "drives of all its pools");
      }
      if (count) continue;
      if (minio_has_run_) return count.error();
      // These drives have been a site since MinIO last ran, and may hold changes that it lacks.
      pools_->problems_.push_back(count.error().message);
    }
    return {};
  }

  // Nothing is stored on a pool before it is active, so one that cannot join is simply dropped.
  bool joins_if_due(const PoolRecord::Pool& pool) {
    if (pool.state != PoolState::kJoining) return true;
    const PoolRecord::Set& set = pool.sets.front();
    Result<void> joined = check_set(set.id, record_.format_of(pool, set), pool.parity);
    if (joined && sets_[set.id]->is_new()) {
      joined = sets_[set.id]->format(start_);
    } else if (joined) {
      // A start that was cut short has formatted it, and MinIO may have used it since.
      sets_[set.id]->take_over(start_);
    }
    if (joined) {
      DriveSet& drives = sets_[set.id]->roster().drives();
      joined = drives.check_write_quorum(drives.online());
    }
    if (joined) return true;
    sets_.erase(set.id);
    pools_->problems_.push_back(
        concat("the pool at ", set.paths.front(), " was not added: ", joined.error().message));
    return false;
  }

  std::unique_ptr<Pools> assemble() {
    if (!map_.has_pools) {
      record_.deployment = sets_.begin()->second->roster().deployment();
      record_.add_pool(sets_.begin()->second->roster().format());
    }
    for (size_t index = 0; index < record_.pools.size(); ++index) {
      const PoolRecord::Pool& listed = record_.pools[index];
      if (!sets_.contains(listed.sets.front().id)) continue;
      Pool& pool = pools_->pools_.emplace_back();
      pool.index = index;
      pool.state = listed.state;
      for (const PoolRecord::Set& set : listed.sets) {
        pool.sets.push_back((pools_->rosters_[set.id] = sets_[set.id]->take_roster()).get());
        pools_->sets_.push_back(pool.sets.back());
      }
    }
    pools_->log_set_ = record_.log_set;
    pools_->record_ = record_;
    return std::move(pools_);
  }

  SiteMap map_;
  PoolRecord& record_ = map_.record;
  const LocalStoreOptions& options_;
  const Logger& logger_;
  std::unique_ptr<Pools> pools_;
  BySet<std::unique_ptr<SetOpening>> sets_;
  // The most advanced state of any drive.
  DriveState start_;
  bool minio_has_run_ = false;
};

Result<std::unique_ptr<Pools>> Pools::open(const std::vector<std::shared_ptr<Drive>>& given,
                                           const LocalStoreOptions& options, const Logger& logger,
                                           Access access) {
  // A round is repeated only after it has restored formats, or has waited for a daemon that then
  // changed the pools.
  for (int round = 0; round < 4; ++round) {
    SiteMap map = XLFS_TRY(survey_site(given, options));
    if (!map.lacking_format.empty()) {
      if (access == Access::kLookOnly) {
        return invalid("these drives have lost their .minio.sys; a start recovers them from their ",
                       "objects, but not the settings of their buckets, nor their users");
      }
      logger.warn("these drives have lost their .minio.sys, so they are recovered without it");
      XLFS_TRY(restore_formats(map, options));
      continue;
    }
    Opening opening(std::move(map), options, logger);
    if (!XLFS_TRY(opening.check())) continue;
    return access == Access::kLookOnly ? opening.look_only() : opening.start();
  }
  return Error(ErrorCode::kBusy, "the drives keep changing; stop whatever else is using them");
}

}  // namespace xlfs
