#include "engine/read/key_reader.h"

#include <algorithm>

#include "engine/meta/key_name.h"

namespace xlfs {
namespace {

Result<XlMeta> meta_of(const KeyChange& change) {
  return change.versions.empty()
             ? XlMeta()
             : XlMeta::parse(change.packed->file(0, {}, change.before, change.kept));
}

void sort_names(std::vector<std::string>& names) {
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
}

}  // namespace

KeyReader::KeyReader(const Pools& pools, PendingKeys& pending_keys,
                     const SetDamageReport& report_damage)
    : pools_(pools), pending_keys_(pending_keys) {
  for (Roster* set : pools.sets())
    sets_.try_emplace(set->id(), set->drives(), std::bind_front(report_damage, set->id()));
}

SetReader* KeyReader::only_set_for(std::string_view path) {
  return pools_.pools().size() == 1 ? &of(pools_.pools().front().set_for(path).id()) : nullptr;
}

Result<void> KeyReader::read_from_drives(const std::string& path, Key& key) {
  for (const Pools::Pool& pool : pools_.pools()) {
    const SetId id = pool.set_for(path).id();
    XLFS_TRY(key.place.add(id, XLFS_TRY(of(id).read(path)), key.meta));
  }
  return {};
}

Result<KeyReader::Key> KeyReader::read(const std::string& path) {
  for (;;) {
    Key key{.lookup = pending_keys_.find(path)};
    if (const auto& change = key.lookup.change) {
      key.meta = XLFS_TRY(meta_of(*change));
      key.place.home = change->set;
      return key;
    }
    const Result<void> found = read_from_drives(path, key);
    if (!pending_keys_.is_unchanged(path, key.lookup.ticket)) continue;
    if (!found) return found.error();
    return key;
  }
}

// The keys below a name may be in any set, so every set is asked.
Result<KeyReader::Name> KeyReader::read_name_from_drives(const std::string& path,
                                                         bool may_have_marker) {
  if (pools_.is_one_set()) return sets_.begin()->second.read_name(path, may_have_marker);
  const std::string prefix = path + "/";
  const uint64_t ticket = pending_keys_.ticket_for(prefix);
  const std::vector<SetId> object_sets = pools_.sets_for(path);
  const std::vector<SetId> marker_sets = pools_.sets_for(concat(path, kMarkerSuffix));
  Name name{.may_have_children = pending_keys_.has_below(prefix)};
  KeyPlace object;
  KeyPlace marker;
  for (auto& [id, set] : sets_) {
    Name own = XLFS_TRY(set.read_name(path, may_have_marker && contains(marker_sets, id)));
    if (contains(object_sets, id)) XLFS_TRY(object.add(id, std::move(own.object), name.object));
    XLFS_TRY(marker.add(id, std::move(own.marker), name.marker));
    name.may_have_children = name.may_have_children || own.may_have_children;
    name.was_cold = name.was_cold || own.was_cold;
  }
  // A key below it may have moved to a set that had been asked already.
  if (!pending_keys_.is_unchanged(prefix, ticket)) name.may_have_children = true;
  return name;
}

Result<KeyReader::Name> KeyReader::read_name(const std::string& path, bool may_have_marker) {
  const std::string marker_path = concat(path, kMarkerSuffix);
  // Look here before reading the drives, since a key stops being pending only once they show it.
  const bool new_children = pending_keys_.has_below(path + "/");
  const PendingKeys::Lookup object = pending_keys_.find(path);
  const PendingKeys::Lookup marker = pending_keys_.find(marker_path);
  if (!object.change && !marker.change) {
    auto name = read_name_from_drives(path, may_have_marker);
    if (pending_keys_.is_unchanged(path, object.ticket) &&
        pending_keys_.is_unchanged(marker_path, marker.ticket)) {
      if (name && new_children) name->may_have_children = true;
      return name;
    }
  }
  Name name{XLFS_TRY(read(path)).meta, {}, true};
  name.marker = XLFS_TRY(read(marker_path)).meta;
  return name;
}

void KeyReader::warm(std::vector<std::string> paths) {
  if (pools_.is_one_set()) return sets_.begin()->second.warm(std::move(paths));
  for (auto& [id, set] : sets_) set.warm(paths);
}

Result<std::vector<std::string>> KeyReader::subdirectories(const std::string& path) {
  const std::string prefix = path + "/";
  // A key may move from a set that is listed late to one that was listed early.
  const PendingKeys::Watch moves(pending_keys_, prefix);
  std::vector<std::string> names = pending_keys_.names_below(prefix);
  sort_names(names);
  for (auto& [id, set] : sets_) names = XLFS_TRY(set.subdirectories(path, std::move(names)));
  if (const std::vector<std::string> moved = moves.names(); !moved.empty()) {
    names.insert(names.end(), moved.begin(), moved.end());
    sort_names(names);
  }
  return names;
}

}  // namespace xlfs
