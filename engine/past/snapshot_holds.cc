#include "engine/past/snapshot_holds.h"

#include <algorithm>

#include "engine/meta/replication_marks.h"

namespace xlfs {
namespace {

std::vector<DatedVersion> dated(std::span<const ObjectVersion> versions) {
  std::vector<DatedVersion> all;
  for (const ObjectVersion& one : versions)
    all.push_back({one.stamp, &one.system, one.delete_marker});
  return all;
}

bool shows(const Snapshot& snapshot, std::span<const DatedVersion> versions, size_t index) {
  const auto counts = [&](size_t i) {
    return snapshot.includes(versions[i].stamp, *versions[i].system);
  };
  if (!counts(index)) return false;
  if (snapshot.state == Snapshot::State::kDamaged) return true;
  for (size_t newer = index; newer-- > 0;) {
    if (counts(newer)) return false;
  }
  return true;
}

}  // namespace

std::vector<const Snapshot*> holders_of(const Snapshots& snapshots, std::string_view bucket,
                                        std::string_view key,
                                        std::span<const DatedVersion> versions, size_t index) {
  std::vector<const Snapshot*> holders;
  const DatedVersion& version = versions[index];
  const bool is_copy = key.starts_with(keys::kKeptPrefix);
  if (key.starts_with(keys::kStrandedPrefix) ||
      (is_copy && !version.system->contains(keys::kHeldBy)))
    return holders;
  // A delete marker with nothing behind it hides nothing.
  if (!is_copy && version.delete_marker && index + 1 == versions.size()) return holders;
  for (const Snapshot& snapshot : *snapshots) {
    if (!snapshot.has_bucket(bucket)) continue;
    bool holds = is_copy ? snapshot.includes(version.stamp, *version.system)
                         : shows(snapshot, versions, index);
    // A directory that outlives its marker shows the last state before the tombstone.
    for (size_t i = index; key.ends_with('/') && !holds && i > 0 && versions[i - 1].delete_marker;
         --i)
      holds = shows(snapshot, versions, i - 1);
    if (holds) holders.push_back(&snapshot);
  }
  return holders;
}

std::vector<const Snapshot*> holders_of_marker(const Snapshots& snapshots, std::string_view bucket,
                                               std::string_view key,
                                               std::span<const ObjectVersion> states,
                                               bool has_keys_below) {
  std::vector<const Snapshot*> holders;
  const std::vector<DatedVersion> all = dated(states);
  for (size_t i = 0; i < all.size(); ++i) {
    if (all[i].delete_marker) continue;
    for (const Snapshot* holder : holders_of(snapshots, bucket, key, all, i)) {
      if (has_keys_below || shows(*holder, all, i)) holders.push_back(holder);
    }
  }
  return holders;
}

Result<std::vector<const Snapshot*>> holders_of_entry(StoreHistory& store,
                                                      const Snapshots& snapshots,
                                                      std::string_view bucket, std::string_view key,
                                                      std::span<const ObjectVersion> entries,
                                                      const VersionId& id) {
  if (snapshot_with_bucket(snapshots, bucket) == nullptr) return std::vector<const Snapshot*>();
  if (key.ends_with('/')) {
    const std::vector<ObjectVersion> states = XLFS_TRY(store.versions(bucket, key));
    return holders_of_marker(snapshots, bucket, key, states,
                             !XLFS_TRY(store.child_names(bucket, key)).empty());
  }
  std::vector<DatedVersion> visible;
  std::optional<size_t> index;
  for (const ObjectVersion& entry : entries) {
    if (marks::is_hidden(entry)) continue;
    visible.push_back({entry.stamp, &entry.system, entry.delete_marker});
    if (index) break;
    if (entry.id == id) index = visible.size() - 1;
  }
  return index ? holders_of(snapshots, bucket, key, visible, *index)
               : std::vector<const Snapshot*>();
}

StateCheck needed_by(const Snapshots& snapshots, std::string_view bucket, std::string_view key) {
  return [&snapshots, bucket, key](std::span<const ObjectVersion> states, size_t index) {
    return !snapshots->empty() && !holders_of(snapshots, bucket, key, dated(states), index).empty();
  };
}

Error held_by(const Snapshot& snapshot, std::string_view what) {
  return Error(ErrorCode::kLocked, "the snapshot ", snapshot.name, " needs ", what,
               "; see `xlfs snapshot list`");
}

}  // namespace xlfs
