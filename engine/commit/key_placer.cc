#include "engine/commit/key_placer.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/meta/key_name.h"

namespace xlfs {

KeyPlacer::KeyPlacer(const Wiring& wiring, const Bucket& bucket, KeyPlan& plan,
                     const Before& before)
    : wiring_(wiring),
      bucket_(bucket),
      plan_(plan),
      before_(before),
      path_(object_path(plan.bucket(), plan.key())) {
  const std::optional<SetId>& home = before.place.home;
  const auto is_foreign = [&](const PartPtr& part) {
    return wiring.staging.set_of(*part).value_or(*home) != home;
  };
  const auto has_foreign_parts = [&](const StoredVersion& version) {
    const KeyPlan::NewData* data = plan.new_data(version);
    return data != nullptr && std::ranges::any_of(data->parts, is_foreign);
  };
  if (!home || std::ranges::none_of(plan.versions(), has_foreign_parts)) return;
  const auto versions = before.meta.versions();
  for (const StoredVersion& version : versions ? *versions : std::vector<StoredVersion>()) {
    if (!version.has_part_files() || before.place.set_of(version) != home) continue;
    for (const auto& part : wiring.opener.part_files(*home, bucket, path_, version))
      own_parts_.emplace(part->id(), part);
  }
}

// Every version of a scattered key gets a new data directory, since two sets may have one name.
bool KeyPlacer::stays_as_it_is(const StoredVersion& version, SetId target) const {
  return plan_.new_data(version) == nullptr && before_.place.home == target &&
         before_.place.other_sets.empty();
}

KeyPlacer::Cost KeyPlacer::cost_on(SetId target, std::span<const StoredVersion> versions) const {
  Cost cost;
  std::set<PartId> counted{PartId()};
  const auto copy = [&](const PartId& id, uint64_t size_bytes) {
    if (counted.insert(id).second) cost.copied_bytes += size_bytes;
  };
  for (const StoredVersion& version : versions) {
    const KeyPlan::NewData* data = plan_.new_data(version);
    if (data == nullptr) {
      if (!version.has_data() || before_.place.set_of(version) == target) continue;
      const std::vector<PartId> ids = stored_ids_of(version);
      for (size_t i = 0; i < ids.size(); ++i) copy(ids[i], version.parts[i].size_bytes);
      continue;
    }
    if (data->payload) cost.bytes += data->payload->size();
    for (const PartPtr& part : data->parts) {
      const bool is_there = wiring_.staging.set_of(*part) == target ||
                            (before_.place.home == target && own_parts_.contains(part->id()));
      if (!is_there) copy(part->id(), part->size_bytes());
    }
  }
  cost.bytes += cost.copied_bytes;
  return cost;
}

// The reserve is used only where no bytes are stored, as for a rename, since another pool can take
// the rest.
bool KeyPlacer::has_room(SetId target, Cost cost, bool uses_reserve) const {
  using UseReserve = SpaceMeter::UseReserve;
  const SetParts& set = wiring_.staging.of(target);
  return set.has_room(set.space.need_for(cost.bytes, 1),
                      uses_reserve && cost.bytes == 0 ? UseReserve::kYes : UseReserve::kNo);
}

Result<SetId> KeyPlacer::place(bool uses_reserve) {
  const std::optional<SetId>& home = before_.place.home;
  if (home && before_.place.other_sets.empty()) {
    const auto is_new = [&](const StoredVersion& one) { return plan_.new_data(one) != nullptr; };
    const Cost cost = cost_on(*home, plan_.versions());
    if (std::ranges::none_of(plan_.versions(), is_new) ||
        (cost.copied_bytes == 0 && has_room(*home, cost, uses_reserve)))
      return place_on(*home);
  }

  const std::span<const StoredVersion> versions = XLFS_TRY(plan_.all_entries());
  const Pools::Pool& roomiest = wiring_.staging.roomiest();
  std::multimap<std::tuple<bool, uint64_t, bool, bool, bool>, SetId> ranked;
  for (const Pools::Pool& pool : wiring_.pools.pools()) {
    const SetId set = pool.set_for(path_).id();
    const Cost cost = cost_on(set, versions);
    const bool is_open = pool.takes_new_keys();
    // A pool that is being drained takes only a key whose bytes are there already.
    if (set != home && (pool.state == PoolState::kEmptied || contains(before_.blocked_on, set) ||
                        (!is_open && cost.bytes > 0)))
      continue;
    ranked.emplace(std::tuple(!has_room(set, cost, uses_reserve), cost.bytes, !is_open, set != home,
                              &pool != &roomiest),
                   set);
  }
  Result<SetId> placed = Error(ErrorCode::kInvalidName, path_,
                               " collides with the files of another key; use another name");
  // An old version that cannot be read cannot move, but must not stop a write where it is.
  for (const auto& [rank, set] : ranked) {
    if ((placed = place_on(set))) break;
  }
  return placed;
}

Result<KeyPlan::NewData> KeyPlacer::data_of(const StoredVersion& version) {
  if (const KeyPlan::NewData* data = plan_.new_data(version)) return *data;
  std::vector<PartPtr> parts = XLFS_TRY(
      wiring_.opener.stored_parts(before_.place.set_of(version), bucket_, path_, version, nullptr));
  if (parts.empty() && version.is_inline())
    return KeyPlan::NewData{std::make_shared<const std::string>()};
  const auto* held = parts.size() == 1 ? dynamic_cast<const MemoryPart*>(parts[0].get()) : nullptr;
  return held != nullptr ? KeyPlan::NewData{held->bytes()} : KeyPlan::NewData{{}, std::move(parts)};
}

PartPtr KeyPlacer::twin_on(SetId target, const PartPtr& part) {
  const auto twin = own_parts_.find(part->id());
  if (before_.place.home != target || twin == own_parts_.end()) return part;
  const auto own = PartImporter::identity_of(*twin->second);
  const auto other = PartImporter::identity_of(*part);
  return own && other && *own == *other ? twin->second : part;
}

Layout KeyPlacer::layout_on(SetId target, std::span<const PartPtr> parts) const {
  const SetParts& set = wiring_.staging.of(target);
  if (const auto local = set.builder.prevailing_layout(parts)) return *local;
  if (const auto foreign = wiring_.staging.prevailing_layout(parts))
    return wiring_.importer.layout_on(target, *foreign);
  const int drives = set.drives.size();
  return Layout::for_path(
      drives, plan_.bucket() == keys::kSystemBucket ? drives / 2 : set.drives.parity(), path_);
}

// Nothing in the plan changes until all that can fail has succeeded.
Result<SetId> KeyPlacer::place_on(SetId target) {
  struct Laid {
    StoredVersion* version;
    Layout layout;
    KeyPlan::NewData data;
  };
  const bool moves =
      before_.place.home.value_or(target) != target || !before_.place.other_sets.empty();
  if (moves) XLFS_TRY(plan_.all_entries());
  std::vector<Laid> laid;
  std::vector<PartImporter::Wanted> wanted;
  // For each of `wanted`: the index in `laid`, and that of the part.
  std::vector<std::pair<size_t, size_t>> takers;
  for (StoredVersion& version : plan_.decoded_entries()) {
    if (!version.has_data() || stays_as_it_is(version, target)) continue;
    KeyPlan::NewData data = XLFS_TRY(data_of(version));
    const auto is_foreign = [&](const PartPtr& part) {
      return !part->id().is_nil() && wiring_.staging.set_of(*part).value_or(target) != target;
    };
    for (PartPtr& part : data.parts) {
      if (is_foreign(part)) part = twin_on(target, part);
    }
    const Layout layout = layout_on(target, data.parts);
    for (size_t i = 0; i < data.parts.size(); ++i) {
      if (!is_foreign(data.parts[i])) continue;
      wanted.push_back({data.parts[i], layout});
      takers.emplace_back(laid.size(), i);
    }
    laid.push_back({&version, layout, std::move(data)});
  }
  const std::vector<PartPtr> imported = XLFS_TRY(wiring_.importer.import(target, wanted));

  for (size_t i = 0; i < takers.size(); ++i)
    laid[takers[i].first].data.parts[takers[i].second] = imported[i];
  for (auto& [version, layout, data] : laid) {
    plan_.set_data(*version, std::move(data));
    version->layout = layout;
  }
  // An entry without bytes has a layout too, which must fit the drives.
  for (StoredVersion& version : plan_.decoded_entries()) {
    if (!version.delete_marker && version.layout.drives() != wiring_.pools.drives(target).size())
      version.layout = layout_on(target, {});
  }
  return target;
}

}  // namespace xlfs
