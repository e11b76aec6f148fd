#include "engine/drain/pool_drain.h"

#include "engine/api/metadata_keys.h"
#include "engine/base/sleep.h"
#include "engine/heal/give_way.h"
#include "engine/read/listing.h"

namespace xlfs {
namespace {

constexpr auto kDrainPoll = 250ms;
// After an obstacle, a drain rests this many times as long as the attempt took.
constexpr int kRestAfterObstacle = 10;

// What MinIO keeps on each set or pool for itself, and makes anew if it is missing.
bool is_bound_to_its_set(std::string_view path) {
  if (!path.starts_with(concat(keys::kSystemBucket, '/'))) return false;
  const std::string_view key = path.substr(keys::kSystemBucket.size() + 1);
  const std::string_view name = last_segment_of(key);
  return is_scratch_path(path) || key == "pool.bin" || key == "rebalance.bin" ||
         key == "multipart" ||
         (key.starts_with("buckets/") &&
          (name.starts_with(".usage-cache.") || name == ".metacache"));
}

}  // namespace

void PoolDrain::start() {
  thread_ = std::jthread([this](const std::stop_token& stop) {
    while (sleep_unless_stopped(stop, kDrainPoll)) {
      if (steady_now() >= not_before_.load()) run_once();
    }
  });
}

void PoolDrain::stop() {
  stopping_ = true;
  thread_ = {};
}

DrainProgress PoolDrain::progress_of(const Pools::Pool& pool) {
  const std::lock_guard lock(mutex_);
  return progress_[pool.index];
}

Result<void> PoolDrain::walk(SetId set, const Visitor& visit) {
  SetReader& reader = wiring_.store.reader.of(set);
  std::vector<std::string> unvisited{std::string(keys::kSystemBucket)};
  for (const BucketPtr& bucket : wiring_.store.buckets.all())
    unvisited.push_back(bucket->metadata.info.name);
  while (!unvisited.empty()) {
    const std::string directory = std::move(unvisited.back());
    unvisited.pop_back();
    for (const std::string& child : XLFS_TRY(reader.subdirectories(directory))) {
      if (stopping_) return Error(ErrorCode::kUnavailable, "the site is stopping");
      const std::string path = paths::join(directory, child);
      if (is_bound_to_its_set(path)) continue;
      const auto name = reader.read_name(path, false);
      if (!name || name->may_have_children) unvisited.push_back(path);
      if (!name) XLFS_TRY(visit(path, name.error()));
      if (name && name->object.size() > 0) XLFS_TRY(visit(path, name->object));
    }
  }
  return {};
}

Result<bool> PoolDrain::move_keys(const Pools::Pool& pool, SetId set) {
  const auto cancelled = [&] { return stopping_ || pool.state != PoolState::kDraining; };
  const DrainProgress before = progress_of(pool);
  KeyMover mover(wiring_.store, wiring_.committer, set, cancelled);
  GiveWay give_way(wiring_.count_uses);
  const auto move = [&]() -> Result<void> {
    if (cancelled()) return Error(ErrorCode::kUnavailable, "the drain was stopped");
    XLFS_TRY(mover.move());
    if (mover.keys_moved() > 0) {
      const std::lock_guard lock(mutex_);
      progress_[pool.index] = {before.keys_moved + mover.keys_moved(),
                               before.bytes_moved + mover.bytes_moved()};
    }
    give_way.after_step();
    return {};
  };
  XLFS_TRY(walk(set, [&](const std::string& path, const Result<XlMeta>& meta) -> Result<void> {
    if (!meta) {
      mover.note_stuck(path, meta.error());
    } else if (pool.set_for(path).id() != set) {
      mover.note_stuck(path, invalid("it lies on other drives than its name belongs to"));
    } else {
      mover.add(path, *meta);
    }
    return mover.is_full() ? move() : Result<void>();
  }));
  XLFS_TRY(move());
  // A key that a batch was changing may have looked damaged, so only the last walk is believed.
  if (mover.keys_moved() > 0 || mover.describe_stuck().empty()) return mover.keys_moved() > 0;
  return Error(ErrorCode::kCorrupt, mover.describe_stuck());
}

Result<bool> PoolDrain::finish(const Pools::Pool& pool) {
  XLFS_TRY(wiring_.check_may_finish());
  for (Roster* set : pool.sets) {
    if (!wiring_.store.staging.of(set->id()).staging.is_in_use()) continue;
    return Error(ErrorCode::kBusy, "it still has data of files that are being written, or that ",
                 "were deleted while open; it goes on when they are closed");
  }
  // Most of the flushing is done before writers have to wait.
  XLFS_TRY(wiring_.log.flush_and_trim());
  const auto no_batches = wiring_.locks.lock_everything();
  for (Roster* set : pool.sets) {
    const Result<void> is_empty = walk(set->id(), [](const auto&, const auto&) -> Result<void> {
      return Error(ErrorCode::kNotEmpty, "a key is left");
    });
    if (is_empty.is(ErrorCode::kNotEmpty)) return false;
    XLFS_TRY(Result<void>(is_empty));
  }
  XLFS_TRY(wiring_.log.flush_and_trim());
  XLFS_TRY(wiring_.store.pools.change_state(pool.index, [](PoolState& state) -> Result<void> {
    if (state != PoolState::kDraining) return Error(ErrorCode::kUnavailable, "it was cancelled");
    state = PoolState::kEmptied;
    return {};
  }));
  return true;
}

Result<void> PoolDrain::drain(const Pools::Pool& pool) {
  XLFS_TRY(wiring_.committer.check_writable());
  for (bool has_found = true; has_found || !XLFS_TRY(finish(pool));) {
    has_found = false;
    for (Roster* set : pool.sets) has_found = XLFS_TRY(move_keys(pool, set->id())) || has_found;
  }
  return {};
}

void PoolDrain::run_once() {
  const std::lock_guard running(run_mutex_);
  const UseCounter::InBackground uncounted;
  for (const Pools::Pool& pool : pools_.pools()) {
    if (pool.state != PoolState::kDraining) continue;
    const SteadyTime began = steady_now();
    const Result<void> drained = drain(pool);
    const bool is_held_up = !drained && !drained.is(ErrorCode::kUnavailable);
    {
      const std::lock_guard lock(mutex_);
      progress_[pool.index].obstacle = is_held_up ? drained.error().message : "";
    }
    if (is_held_up && !drained.is(ErrorCode::kBusy)) {
      not_before_ = steady_now() + std::min<std::chrono::nanoseconds>(
                                       (steady_now() - began) * kRestAfterObstacle, 5min);
    }
    if (!drained) continue;
    wiring_.store.logger.info("pool ", pool.index + 1, " has been emptied");
    if (wiring_.on_emptied) wiring_.on_emptied();
  }
}

}  // namespace xlfs
