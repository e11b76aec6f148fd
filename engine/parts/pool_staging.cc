#include "engine/parts/pool_staging.h"

#include <algorithm>

namespace xlfs {
namespace {

void add_capacity(Capacity& sum, const Capacity& more) {
  sum = {sum.total_bytes + more.total_bytes, sum.free_bytes + more.free_bytes,
         sum.total_files + more.total_files, sum.free_files + more.free_files};
}

}  // namespace

PoolStaging::PoolStaging(const Pools& pools, Pins& pins, const SetDamageReport& report_damage,
                         const std::function<void()>& reclaim_space, const Logger& logger)
    : pools_(pools), roomiest_(&pools.pools().front()) {
  for (Roster* set : pools.sets())
    sets_.try_emplace(set->id(), *set, pins, report_damage, reclaim_space, logger);
}

std::optional<SetId> PoolStaging::set_of(const Part& part) const {
  for (const auto& [id, set] : sets_) {
    if (set.staging.as_file_part(&part) != nullptr) return id;
  }
  return std::nullopt;
}

std::optional<Layout> PoolStaging::prevailing_layout(std::span<const PartPtr> parts) const {
  for (const auto& [id, set] : sets_) {
    if (auto layout = set.builder.prevailing_layout(parts)) return layout;
  }
  return std::nullopt;
}

// A drain ends once its sets have no staged file. So the pool's state is looked at again when the
// new file has been counted.
template <typename Make>
auto PoolStaging::on_open_set(std::optional<SetId> wish, const Make& make) {
  if (pools_.is_one_set()) return make(sets_.begin()->second.staging);
  const auto free_bytes = [this](Roster* set) { return of(set->id()).space.capacity().free_bytes; };
  for (;; wish.reset()) {
    const bool grants_wish = wish && pools_.pool_of(*wish).takes_new_keys();
    const SetId id =
        grants_wish ? *wish : (*std::ranges::max_element(roomiest().sets, {}, free_bytes))->id();
    auto made = make(of(id).staging);
    if (pools_.pool_of(id).takes_new_keys()) return made;
  }
}

Result<std::unique_ptr<PartWriter>> PoolStaging::stage(const StageOptions& options) {
  // A part's size is not known yet, but most have no more than this.
  constexpr uint64_t kUsualPartBytes = 16 * kMiB;
  std::optional<SetId> wish = options.like ? set_of(*options.like) : std::nullopt;
  if (wish && !of(*wish).has_room(of(*wish).space.need_for(kUsualPartBytes, 1),
                                  SpaceMeter::UseReserve::kNo))
    wish.reset();
  return on_open_set(wish, [&](Staging& staging) { return staging.stage(options); });
}

Result<PartPtr> PoolStaging::restage(const PartPtr& part) {
  const std::optional<SetId> home = set_of(*part);
  if (home && dynamic_cast<const StagedPart*>(part.get()) != nullptr) return part;
  return on_open_set(home, [&](Staging& staging) { return staging.restage(part); });
}

Result<void> PoolStaging::flush(std::span<const PartPtr> parts) {
  for (auto& [id, set] : sets_) XLFS_TRY(set.staging.flush(parts));
  return {};
}

Result<PartPtr> PoolStaging::recover(std::string_view reference, bool flushed,
                                     std::string_view directory) {
  const PartReference found = XLFS_TRY(PartReference::decode(reference));
  if (found.name.empty() || found.size_bytes == 0)
    return std::make_shared<ZeroPart>(found.size_bytes, std::string(reference));
  if (!pools_.has(found.set))
    return Error(ErrorCode::kCorrupt, "a staged part is on a pool that the site no longer has");
  return of(found.set).staging.recover(found, flushed, directory);
}

void PoolStaging::discard_unrecovered() {
  for (auto& [id, set] : sets_) set.staging.discard_unrecovered();
}

void PoolStaging::preserve_all() {
  for (auto& [id, set] : sets_) set.staging.preserve_all();
}

void PoolStaging::measure() {
  for (auto& [id, set] : sets_) set.space.measure();
}

const Pools::Pool& PoolStaging::roomiest() const {
  const Pools::Pool* const last = roomiest_;
  const Pools::Pool* best = last;
  std::optional<uint64_t> most;
  for (const Pools::Pool& pool : pools_.pools()) {
    if (!pool.takes_new_keys()) continue;
    // Keys spread evenly over a pool's sets, so it is as full as the fullest.
    uint64_t room = UINT64_MAX;
    for (Roster* set : pool.sets) {
      const Capacity own = of(set->id()).space.capacity();
      room = std::min(room, own.free_files == 0 ? 0 : own.free_bytes * pool.sets.size());
    }
    if (&pool == last) room += room / 8;
    if (most && room <= *most) continue;
    most = room;
    best = &pool;
  }
  roomiest_ = best;
  return *best;
}

Result<void> PoolStaging::check_room(uint64_t bytes, uint64_t files) const {
  constexpr auto kNoReserve = SpaceMeter::UseReserve::kNo;
  const auto has_room = [&](Roster* set) {
    const SetParts& parts = of(set->id());
    return parts.has_room(parts.space.need_for(bytes, files), kNoReserve);
  };
  Roster* full = pools_.sets().front();
  for (const Pools::Pool& pool : pools_.pools()) {
    if (!pool.takes_new_keys()) continue;
    const auto lacking = std::ranges::find_if_not(pool.sets, has_room);
    if (lacking == pool.sets.end()) return {};
    full = *lacking;
  }
  const SpaceMeter& space = of(full->id()).space;
  return space.check(space.need_for(bytes, files), kNoReserve);
}

Capacity PoolStaging::capacity_of(const Pools::Pool& pool) const {
  Capacity sum;
  for (Roster* own : pool.sets) {
    std::vector<uint64_t> neighbours;
    for (const auto& [id, other] : sets_) {
      if (id == own->id() || !pools_.pool_of(id).takes_new_keys()) continue;
      for (const int position : other.drives.online())
        neighbours.push_back(other.space.space_of(position).file_system);
    }
    add_capacity(sum, of(own->id()).space.capacity(neighbours));
  }
  return sum;
}

Capacity PoolStaging::capacity() const {
  Capacity sum;
  for (const Pools::Pool& pool : pools_.pools()) {
    if (pool.takes_new_keys()) add_capacity(sum, capacity_of(pool));
  }
  return sum;
}

}  // namespace xlfs
