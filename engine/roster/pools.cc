#include "engine/roster/pools.h"

#include <highwayhash/sip_hash.h>
#include <isa-l/crc.h>

#include <algorithm>
#include <set>

#include "engine/base/little_endian.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"
#include "engine/roster/set_opening.h"
#include "engine/roster/survey.h"

namespace xlfs {

// The hash is of the key's directory name without its bucket, as in MinIO.
Roster& Pools::Pool::set_for(std::string_view object_path) const {
  if (sets.size() == 1) return *sets.front();
  const std::string_view key = object_path.substr(object_path.find('/') + 1);
  const DriveFormat& format = sets.front()->format();
  if (format.algorithm == kOldestSetAlgorithm) {
    const auto* bytes = reinterpret_cast<const unsigned char*>(key.data());
    return *sets[crc32_gzip_refl(0, bytes, key.size()) % sets.size()];
  }
  const std::string_view id = format.deployment.bytes();
  const highwayhash::SipHashState::Key secret = {load_little_endian(id.substr(0, 8)),
                                                 load_little_endian(id.substr(8))};
  return *sets[highwayhash::SipHash(secret, key.data(), key.size()) % sets.size()];
}

const Pools::Pool& Pools::pool_of(SetId id) const {
  return *std::ranges::find_if(pools_,
                               [&](const Pool& pool) { return contains(pool.sets, &roster(id)); });
}

std::vector<SetId> Pools::sets_for(std::string_view object_path) const {
  std::vector<SetId> ids;
  ids.reserve(pools_.size());
  for (const Pool& pool : pools_) ids.push_back(pool.set_for(object_path).id());
  return ids;
}

bool Pools::is_any_draining() const {
  return !std::ranges::all_of(pools_, &Pool::takes_new_keys);
}

BySet<DriveMask> Pools::write(const BySet<DriveMask>& which, const Job& job,
                              DriveSet::Pace pace) const {
  const auto shared = std::make_shared<const Job>(job);
  BySet<std::shared_ptr<DriveSet::Call>> calls;
  for (const auto& [id, mask] : which) {
    calls[id] = drives(id).start(mask, [shared, set = id](Drive& drive, int position) {
      return (*shared)(drive, set, position);
    });
  }
  BySet<DriveMask> written;
  for (const auto& [id, call] : calls) {
    const Outcomes outcomes = drives(id).wait(*call, pace);
    for (const auto& [position, error] : outcomes.failures) drives(id).set_offline(position, error);
    written[id] = outcomes.succeeded;
  }
  return written;
}

BySet<DriveMask> Pools::online() const {
  BySet<DriveMask> masks;
  for (Roster* set : sets_) masks[set->id()] = set->drives().online();
  return masks;
}

Result<void> Pools::check_write_quorum(const BySet<DriveMask>& which) const {
  for (const auto& [id, mask] : which) XLFS_TRY(drives(id).check_write_quorum(mask));
  return {};
}

PoolRecord Pools::record() const {
  const std::lock_guard lock(mutex_);
  return with_present_paths();
}

PoolRecord Pools::with_present_paths() const {
  PoolRecord present = record_;
  for (PoolRecord::Pool& pool : present.pools) {
    for (PoolRecord::Set& set : pool.sets) {
      for (int position = 0; has(set.id) && position < drives(set.id).size(); ++position)
        set.paths[position] = drives(set.id).drive(position).name();
    }
  }
  return present;
}

Result<void> Pools::store(PoolRecord next) {
  XLFS_TRY(check_write_quorum(online()));
  next.revision = ++record_.revision;
  for (Roster* set : sets_) XLFS_TRY(set->write_pools(next));
  record_ = std::move(next);
  for (Pool& pool : pools_) pool.state = record_.pools[pool.index].state;
  return {};
}

Result<void> Pools::check_new_drives(const std::vector<std::string>& paths) const {
  std::vector<Sighting> added;
  added.reserve(paths.size());
  for (const std::string& path : paths) added.push_back({find_drive(options_, path)});
  const auto identities = std::make_shared<std::vector<std::string>>(paths.size());
  const auto check = [identities](Drive& drive, size_t index) -> Result<void> {
    // A mistyped path, or a disk that is not mounted, must not become a drive.
    const Result<std::string> identity = drive.attach(false);
    if (identity.is(ErrorCode::kNotFound))
      return invalid(drive.name(), " does not exist; mount its disk, or make the directory");
    (*identities)[index] = XLFS_TRY(Result<std::string>(identity));
    if (const Inspection found = XLFS_TRY(Inspection::of(drive));
        !found.is_empty() || found.state) {
      return invalid(drive.name(),
                     " is not empty; a new pool needs directories without any files, ",
                     "hidden ones included");
    }
    // This shows that it can be written. If a crash leaves the directory, the drive is still empty.
    const std::string probe(paths::kPrivate);
    XLFS_TRY(allow_absent(drive.remove_directory(probe)));
    XLFS_TRY(drive.make_directory(probe));
    return drive.remove_directory(probe);
  };
  // One by one, so that a directory which is given twice does not meet its own probe.
  for (size_t i = 0; i < added.size(); ++i) {
    const auto check_one = [check, i](Drive& drive, size_t) { return check(drive, i); };
    for (const auto& [index, error] : run_on_each({&added[i], 1}, check_one, options_))
      return error;
  }
  if (std::set(identities->begin(), identities->end()).size() == paths.size()) return {};
  return invalid("two of these paths are the same directory; give each drive once");
}

Result<void> Pools::add(const std::vector<std::string>& paths, std::optional<int> parity) {
  if (paths.size() > kMaxDrives) {
    return invalid("a new pool has at most ", kMaxDrives, " drives; add these ", paths.size(),
                   " as several pools");
  }
  const int chosen_parity = XLFS_TRY(choose_parity(paths.size(), parity));
  const std::lock_guard lock(mutex_);
  PoolRecord next = with_present_paths();
  // Asking again takes the place of a request that no restart has carried out.
  std::erase_if(next.pools, [](const auto& pool) { return pool.state == PoolState::kJoining; });
  for (PoolRecord::Pool& pool : next.pools) {
    for (PoolRecord::Set& set : pool.sets) {
      for (std::string& path : set.paths) {
        if (!contains(paths, path)) continue;
        if (pool.state != PoolState::kDrained) return invalid(path, " is a drive of this site");
        path.clear();
      }
    }
  }
  XLFS_TRY(check_new_drives(paths));
  std::vector<Uuid> ids(paths.size());
  std::ranges::generate(ids, Uuid::random);
  PoolRecord::Pool& added = next.add_pool({deployment(), ids});
  added.state = PoolState::kJoining;
  added.parity = chosen_parity;
  added.sets.front().paths = paths;
  return store(std::move(next));
}

Result<void> Pools::change_state(size_t index,
                                 const std::function<Result<void>(PoolState&)>& change) {
  const std::lock_guard lock(mutex_);
  PoolRecord next = with_present_paths();
  XLFS_TRY(change(next.pools.at(index).state));
  if (next.pools[index].state == record_.pools[index].state) return {};
  if (std::ranges::count(next.pools, PoolState::kActive, &PoolRecord::Pool::state) == 0)
    return invalid("no other pool could take the files; add one with `xlfs pool add` first");
  return store(std::move(next));
}

Result<void> Pools::finish_changes(SetId log_set) {
  const std::lock_guard lock(mutex_);
  PoolRecord next = with_present_paths();
  next.log_set = log_set;
  for (PoolRecord::Pool& pool : next.pools) {
    if (pool.state == PoolState::kEmptied) pool.state = PoolState::kDrained;
  }
  return store(std::move(next));
}

}  // namespace xlfs
