#include "engine/store/log_move.h"

#include <set>

#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"
#include "engine/drive/space_meter.h"
#include "engine/log/mirrored_log.h"

namespace xlfs {
namespace {

constexpr std::array kMirroredLogs = {"commit", "journal"};
constexpr std::array kLogsInFiles = {"changes", "usage"};
constexpr uint64_t kBytesBetweenSyncs = 16 * kMiB;

// The logs hold what has not been flushed on any set, so they need the highest parity of all. Among
// such sets they stay where they are, unless that is nearly full and another is not.
Result<SetId> choose_log_set(const Pools& pools, const Logger& logger) {
  const SetId present = pools.log_set().id();
  std::vector<Roster*> best;
  for (Roster* set : pools.sets()) {
    if (!pools.pool_of(set->id()).takes_new_keys()) continue;
    if (!best.empty() && set->drives().parity() > best.front()->drives().parity()) best.clear();
    if (best.empty() || set->drives().parity() == best.front()->drives().parity())
      best.push_back(set);
  }
  std::optional<std::pair<uint64_t, SetId>> roomiest;
  for (Roster* set : best) {
    SpaceMeter space(set->drives(), logger);
    space.measure();
    const Capacity room = space.capacity();
    const bool is_present = set->id() == present;
    if (is_present && room.free_bytes > room.total_bytes / 10) return present;
    // A drive that is away might come back with logs from an earlier attempt.
    if (!is_present && set->drives().online() != set->drives().all()) continue;
    const std::pair own(room.free_bytes * (is_present ? 2 : 1), set->id());
    roomiest = std::max(roomiest.value_or(own), own);
  }
  if (roomiest) return roomiest->second;
  if (pools.pool_of(present).state != PoolState::kEmptied) return present;
  return Error(ErrorCode::kNoQuorum, "a drive of the pool that is to take them is offline");
}

Result<void> remove_logs(DriveSet& drives, uint64_t epoch) {
  const Outcomes outcomes = drives.run(drives.online(), [epoch](Drive& drive, int) -> Result<void> {
    for (const auto& names : {kMirroredLogs, kLogsInFiles}) {
      for (const char* name : names)
        XLFS_TRY(remove_tree(drive, paths::log_directory(epoch, name)));
    }
    // The index is not copied, since its pages name their drives. It is built again.
    XLFS_TRY(remove_tree(drive, paths::log_directory(epoch, "index")));
    return remove_tree(drive, paths::kIndex);
  });
  return outcomes.failures.empty() ? Result<void>() : outcomes.failures.front().second;
}

Result<void> copy_mirrored_log(DriveSet& from, DriveSet& to, MirroredLogOptions options,
                               const Logger& logger) {
  const auto source = XLFS_TRY(MirroredLog::open_to_read(from, options, logger));
  options.floor = source->first() - 1;
  const auto target = XLFS_TRY(MirroredLog::open(to, options, logger));
  uint64_t unsynced_bytes = 0;
  XLFS_TRY(source->read(source->first(), [&](Sequence, std::string_view record) -> Result<void> {
    const Sequence last = target->append(record);
    if ((unsynced_bytes += record.size()) < kBytesBetweenSyncs) return {};
    unsynced_bytes = 0;
    return target->sync(last);
  }));
  XLFS_TRY(target->sync(target->last()));
  if (target->last() == source->last()) return {};
  return Error(ErrorCode::kCorrupt, options.directory, " could not be read to its end");
}

// Each drive of the target gets the copy of another drive of the source, so that a damaged copy
// does not take the place of all sound ones.
Result<void> copy_files(DriveSet& from, DriveSet& to, const std::string& directory) {
  const auto listed = from.gather<std::vector<DirectoryEntry>>(
      from.reachable(), [directory](Drive& drive, int) { return list_or_empty(drive, directory); });
  std::set<std::string> names;
  for (const int position : listed.succeeded) {
    for (const DirectoryEntry& entry : *listed.values[position]) names.insert(entry.name);
  }
  for (const std::string& name : names) {
    const std::string path = paths::join(directory, name);
    auto found = from.gather<std::string>(
        from.reachable(), [path](Drive& drive, int) { return read_file(drive, path); });
    std::vector<std::string> copies;
    for (const int position : found.succeeded) copies.push_back(std::move(*found.values[position]));
    if (copies.empty()) continue;
    const Outcomes written = to.run(to.all(), [path, copies](Drive& drive, int position) {
      return replace_file(drive, path, copies[position % copies.size()], Flush::kNo);
    });
    for (const auto& [position, error] : written.failures) return error;
  }
  return {};
}

Result<void> copy_logs(const Pools& pools, DriveSet& to, const LocalStoreOptions& options,
                       const Logger& logger) {
  DriveSet& from = pools.log_set().drives();
  const uint64_t epoch = pools.start_state().epoch;
  XLFS_TRY(remove_logs(to, epoch));
  for (const char* name : kMirroredLogs) {
    XLFS_TRY(copy_mirrored_log(
        from, to, {paths::log_directory(epoch, name), options.log_segment_bytes}, logger));
  }
  for (const char* name : kLogsInFiles)
    XLFS_TRY(copy_files(from, to, paths::log_directory(epoch, name)));
  const auto flush = [](Drive& drive, int) { return drive.sync_all(); };
  if (to.write(to.online(), flush, DriveSet::Pace::kSlow) == to.all()) return {};
  return Error(ErrorCode::kIo, to.reason((to.all() - to.online()).first()));
}

// Gives whether the list of pools may have changed.
Result<bool> finish_changes(Pools& pools, const LocalStoreOptions& options, const Logger& logger) {
  const auto is_emptied = [](const Pools::Pool& pool) { return pool.state == PoolState::kEmptied; };
  const SetId present = pools.log_set().id();
  const SetId wanted = XLFS_TRY(choose_log_set(pools, logger));
  if (wanted == present && std::ranges::none_of(pools.pools(), is_emptied)) return false;
  XLFS_TRY(pools.check_write_quorum(pools.online()));
  if (wanted != present) XLFS_TRY(copy_logs(pools, pools.drives(wanted), options, logger));
  // After a failure, only the next opening can tell which list is in force.
  if (pools.finish_changes(wanted) && wanted != present)
    std::ignore = remove_logs(pools.drives(present), pools.start_state().epoch);
  return true;
}

}  // namespace

Result<std::unique_ptr<Pools>> open_pools_with_logs_in_place(
    const std::vector<std::shared_ptr<Drive>>& drives, const LocalStoreOptions& options,
    const Logger& logger, std::vector<std::string>& problems) {
  std::unique_ptr<Pools> pools = XLFS_TRY(Pools::open(drives, options, logger));
  problems = pools->problems();
  if (pools->is_one_set()) return pools;
  const Result<bool> has_changed = finish_changes(*pools, options, logger);
  if (!has_changed) {
    problems.push_back(concat("the logs cannot be moved to another pool (",
                              has_changed.error().message, "); fix that, and run `xlfs restart`"));
  }
  if (!has_changed || !*has_changed) return pools;
  pools.reset();
  return Pools::open(drives, options, logger);
}

}  // namespace xlfs
