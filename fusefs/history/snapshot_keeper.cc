#include "fusefs/history/snapshot_keeper.h"

#include <algorithm>

#include "engine/base/time_format.h"
#include "engine/scan/purge.h"
#include "fusefs/history/versioning_keeper.h"

namespace xlfs {
namespace {

// By then the delete markers from the site that removed a bucket have arrived.
constexpr auto kRemovalSettlesIn = 10min;

// Finds a snapshot in any state but deleted.
Result<Snapshot*> find_to_edit(std::vector<Snapshot>& all, std::string_view name) {
  const auto found = std::ranges::find_if(
      all, [name](const Snapshot& one) { return one.name == name && !one.is_deleted(); });
  if (found != all.end()) return &*found;
  return Error(ErrorCode::kNotFound, "there is no snapshot ", printable(name),
               "; see `xlfs snapshot list`");
}

Result<void> check_room_for(std::vector<Snapshot>& all, std::string_view name) {
  if (find_to_edit(all, name))
    return Error(ErrorCode::kExists, "there is a snapshot ", name, " already");
  const auto live =
      std::ranges::count_if(all, [](const Snapshot& one) { return !one.is_deleted(); });
  if (std::cmp_less(live, kMaxSnapshots)) return {};
  return Error(ErrorCode::kTooLarge, "a site keeps at most ", kMaxSnapshots,
               " snapshots; delete some");
}

}  // namespace

Result<std::string> SnapshotKeeper::name_for(const Request& request) const {
  std::vector<Snapshot> all = *store_.snapshots();
  std::string name = request.name;
  if (name.empty()) {
    // Windows allows no colon in a name.
    std::string time = format_rfc3339(clock_.now()).substr(0, 19);
    std::erase(time, ':');
    std::ranges::replace(time, 'T', '-');
    const std::string stem = concat(request.is_scheduled ? "auto-" : "", time);
    name = stem;
    for (int number = 2; find_to_edit(all, name); ++number) name = concat(stem, '-', number);
  }
  XLFS_TRY(check_snapshot_name(name));
  XLFS_TRY(check_room_for(all, name));
  if (wiring_.peers.cut_of(name))
    return Error(ErrorCode::kExists, name, " is the name of a peer; choose another");
  return name;
}

// Does all that may take long, so that clients are held up only for the changes since.
Result<void> SnapshotKeeper::prepare() {
  XLFS_TRY(version_all_buckets(store_, "", clock_.now()));
  return wiring_.volume.cut();
}

Result<Snapshot> SnapshotKeeper::create(const Request& request) {
  const std::lock_guard lock(mutex_);
  XLFS_TRY(store_.check_write({}));
  Snapshot snapshot{
      .id = Uuid::random(), .origin = store_.deployment_id(), .is_scheduled = request.is_scheduled};
  snapshot.name = XLFS_TRY(name_for(request));
  XLFS_TRY(prepare());

  const auto add = [&](std::vector<Snapshot>& all, BatchId batch) -> Result<void> {
    XLFS_TRY(store_.check_write({}));
    XLFS_TRY(check_room_for(all, snapshot.name));
    for (BucketInfo& bucket : XLFS_TRY(store_.buckets())) {
      if (!bucket.is_removed) snapshot.buckets.push_back(std::move(bucket.name));
    }
    snapshot.cuts[snapshot.origin] = {batch, snapshot.taken_at};
    snapshot.whole_since = batch;
    if (request.lock > 0ms) snapshot.locked_until = clock_.now() + request.lock;
    all.push_back(snapshot);
    return {};
  };
  // Otherwise a write over S3 could be in the snapshot without an earlier one on the mount.
  const auto pause = store_.pause_clients();
  snapshot.taken_at = clock_.now();
  XLFS_TRY(wiring_.volume.cut_then([&](const Gaps& parked) {
    for (const Gap& gap : parked) snapshot.exceptions.push_back({gap.path});
    return wiring_.peers.date_snapshot(snapshot, [&] { return store_.edit_snapshots(add); });
  }));
  return snapshot;
}

Result<Snapshot> SnapshotKeeper::lock(std::string_view name, std::chrono::milliseconds duration) {
  Snapshot locked;
  XLFS_TRY(store_.edit_snapshots([&](std::vector<Snapshot>& all, BatchId) -> Result<void> {
    Snapshot& snapshot = *XLFS_TRY(find_to_edit(all, name));
    if (!snapshot.is_whole())
      return Error(ErrorCode::kBusy, "the snapshot ", name, " is not whole here");
    // The store refuses this if it is shorter.
    snapshot.locked_until = snapshot.locked_here_until = clock_.now() + duration;
    locked = snapshot;
    return {};
  }));
  return locked;
}

Result<void> SnapshotKeeper::remove(std::string_view name) {
  return store_.edit_snapshots([&](std::vector<Snapshot>& all, BatchId) -> Result<void> {
    Snapshot& snapshot = *XLFS_TRY(find_to_edit(all, name));
    // The peers' records of a snapshot that is damaged here may be good, so they are not told.
    if (wiring_.peers.has_peers() && snapshot.state != Snapshot::State::kDamaged) {
      snapshot.mark_deleted(clock_.now());
    } else {
      all.erase(all.begin() + (&snapshot - all.data()));
    }
    return {};
  });
}

Result<void> SnapshotKeeper::take_if_due(const Schedule& schedule, std::chrono::milliseconds lock) {
  const auto is_of_this_slot = [&, now = clock_.now()](const Snapshot& one) {
    return one.is_scheduled && schedule.is_same_slot(one.taken_at, now);
  };
  if (!is_passive() && std::ranges::none_of(*store_.snapshots(), is_of_this_slot))
    XLFS_TRY(create({"", lock, true}));
  return {};
}

Result<void> SnapshotKeeper::thin(const Schedule& schedule,
                                  const std::function<bool(const Snapshot&)>& spared) {
  const Snapshots all = store_.snapshots();
  std::vector<const Snapshot*> scheduled;
  std::vector<Timestamp> times;
  for (const Snapshot& one : *all) {
    if (!one.is_scheduled || !one.is_whole()) continue;
    scheduled.push_back(&one);
    times.push_back(one.taken_at);
  }
  const Timestamp now = clock_.now();
  const std::vector<bool> kept = schedule.keeps(times, now);
  for (size_t i = 0; i < scheduled.size(); ++i) {
    const Snapshot& one = *scheduled[i];
    if (kept[i] || one.is_locked(now) || spared(one)) continue;
    if (!is_passive() || (one.is_detached && wiring_.peers.peers_with(one).empty()))
      XLFS_TRY(remove(one.name));
  }
  return {};
}

Result<void> SnapshotKeeper::clear_bucket(const BucketInfo& bucket) {
  bool has_files = false;
  for (const std::string& name : XLFS_TRY(store_.child_names(bucket.name, ""))) {
    if (has_files || name + '/' == keys::kRecordPrefix) continue;
    const Child child = XLFS_TRY(store_.child(bucket.name, "", name));
    has_files = child.object || child.is_directory;
  }
  const Timestamp now = clock_.now();
  if (has_files) {
    // A peer wrote to the bucket before it heard of the removal, so the bucket comes back.
    if (bucket.removed_at() + kRemovalSettlesIn < now)
      XLFS_TRY(store_.commit({.operations = {MakeBucket{bucket.name, now}}}));
    return {};
  }
  if (snapshot_with_bucket(store_.snapshots(), bucket.name) != nullptr) return {};
  XLFS_TRY(
      purge(store_, clock_, {bucket.name, "", true}, store_.history_of(bucket.name).value_or(0ns)));
  const auto removed = store_.commit({.operations = {RemoveBucket{bucket.name}}});
  return removed || removed.is(ErrorCode::kNotEmpty) ? Result<void>() : removed.error();
}

Result<void> SnapshotKeeper::clear_removed_buckets() {
  for (const BucketInfo& bucket : XLFS_TRY(store_.buckets())) {
    if (bucket.is_removed && !is_passive()) XLFS_TRY(clear_bucket(bucket));
  }
  return {};
}

}  // namespace xlfs
