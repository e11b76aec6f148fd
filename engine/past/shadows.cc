#include "engine/past/shadows.h"

#include <algorithm>

#include "engine/meta/marker_history.h"
#include "engine/meta/object_lock.h"
#include "engine/meta/replication_marks.h"
#include "engine/meta/version_name.h"
#include "engine/meta/version_view.h"
#include "engine/past/snapshot_holds.h"

namespace xlfs {
namespace {

// A directory marker keeps its states inside it, so each is copied to the shadow, oldest first.
Result<std::vector<Operation>> keep_marker(SiteStore& store, const RemoveVersion& removal,
                                           Timestamp removed_at) {
  std::vector<ObjectVersion> states = XLFS_TRY(store.versions(removal.bucket, removal.key));
  if (!states.empty() && !states.front().delete_marker) {
    ObjectVersion end{.stamp = std::max(removed_at, states.front().stamp + 1ns),
                      .delete_marker = true};
    for (const std::string_view key : {keys::kOrigin, keys::kTerm}) {
      copy_value(states.front().system, end.system, key);
    }
    states.insert(states.begin(), std::move(end));
  }
  std::vector<Operation> operations;
  for (auto state = states.rbegin(); state != states.rend(); ++state) {
    operations.push_back(
        XLFS_TRY(copy_to_shadow(store, keys::kKeptPrefix, removal.bucket, removal.key, *state)));
  }
  return operations;
}

// The snapshot is looked at last, since it is detached or deleted before any of its versions goes.
Result<std::vector<ObjectVersion>> versions_in_snapshot(StoreHistory& store,
                                                        std::string_view bucket,
                                                        std::string_view key,
                                                        const Snapshot& snapshot) {
  std::vector<ObjectVersion> all = XLFS_TRY(store.versions(bucket, key));
  if (!XLFS_TRY(still_whole(store, snapshot))->is_detached || key.ends_with('/')) return all;
  for (ObjectVersion& copy : XLFS_TRY(store.versions(bucket, concat(keys::kKeptPrefix, key)))) {
    if (copy.system.contains(keys::kHeldBy) && snapshot.includes(copy.stamp, copy.system))
      all.push_back(std::move(copy));
  }
  std::ranges::stable_sort(all, std::greater<>(), &ObjectVersion::stamp);
  XLFS_TRY(still_whole(store, snapshot));
  return all;
}

// Detaches the snapshots that show the entry `id` before it leaves its key, and gives their ids.
Result<std::vector<Uuid>> detach_holders(SiteStore& store, std::string_view bucket,
                                         std::string_view key,
                                         std::span<const ObjectVersion> entries,
                                         const VersionId& id) {
  const Snapshots snapshots = store.snapshots();
  std::vector<Uuid> ids;
  for (const Snapshot* holder :
       XLFS_TRY(holders_of_entry(store, snapshots, bucket, key, entries, id))) {
    if (holder->state != Snapshot::State::kArriving) ids.push_back(holder->id);
  }
  XLFS_TRY(detach_snapshots(store, [&ids](const Snapshot& one) { return contains(ids, one.id); }));
  return ids;
}

// The shadow may have the version already, so the snapshots are noted by an operation of their own.
Operation note_holders(const RemoveVersion& removal) {
  const auto edit = [ids = removal.copied_for](ObjectVersion& copy) {
    std::string& listed = copy.system[std::string(keys::kHeldBy)];
    for (const Uuid& id : ids) listed += concat(listed.empty() ? "" : ",", id.str());
  };
  return UpdateVersion{removal.bucket, concat(keys::kKeptPrefix, removal.key), removal.id, edit};
}

bool counts_at(const ObjectVersion& shadowed, const Moment& moment) {
  if (const auto until = time_in(shadowed.system, keys::kKeptUntil)) {
    Timestamp shown = moment.time_for(shadowed.system);
    // A moment shows all of the earlier terms, so it shows their removals too. A term's id is the
    // time when it was opened.
    if (term_in(shadowed.system) < moment.term)
      shown =
          std::max(shown, std::min(moment.time, from_unix_ns(static_cast<int64_t>(moment.term))));
    return shadowed.stamp < *until && shown < *until;
  }
  return !shadowed.system.contains(keys::kStrandedBy) ||
         term_in(shadowed.system, keys::kLeftIn) > moment.term;
}

// A directory's own key keeps its stranded states, but they were never part of the term that
// stranded them. They are part of a still later term if this site opened that while it was
// rewinding, before the directory had been corrected.
void erase_stranded_states(std::vector<ObjectVersion>& states, const ObjectVersion& shadowed,
                           const Moment& moment) {
  const auto since = time_in(shadowed.system, kAttributesStampKey);
  const TermId stranded_by = term_in(shadowed.system, keys::kStrandedBy);
  const auto is_correction = [&](const ObjectVersion& state) {
    return term_in(state.system) >= stranded_by && term_in(state.system) < moment.term;
  };
  if (!shadowed.system.contains(keys::kStrandedBy) ||
      (stranded_by != moment.term && std::ranges::none_of(states, is_correction))) {
    return;
  }
  std::erase_if(states, [&](const ObjectVersion& state) {
    return term_in(state.system) == term_in(shadowed.system) &&
           state.stamp >= since.value_or(shadowed.stamp) && state.stamp <= shadowed.stamp;
  });
}

}  // namespace

bool is_shadow(std::string_view key) {
  return real_key_of(key).size() != key.size();
}

std::string_view real_key_of(std::string_view key) {
  for (const std::string_view prefix : kShadowPrefixes) {
    if (key.starts_with(prefix)) return key.substr(prefix.size());
  }
  return key;
}

std::string key_holding(std::string_view key, const ObjectVersion& version) {
  return concat(version.system.contains(keys::kKeptUntil)    ? keys::kKeptPrefix
                : version.system.contains(keys::kStrandedBy) ? keys::kStrandedPrefix
                                                             : "",
                key);
}

Result<Operation> copy_to_shadow(SiteStore& store, std::string_view prefix,
                                 const std::string& bucket, const std::string& key,
                                 const ObjectVersion& version) {
  Metadata system = version.system;
  std::erase_if(system, [](const auto& field) { return describes_bytes(field.first); });
  const Replica identity{version.id, version.stamp};
  if (version.delete_marker)
    return DeleteKey{bucket, concat(prefix, key), version.stamp, std::move(system), identity};
  PutVersion put{.bucket = bucket,
                 .key = concat(prefix, key),
                 .written_at = version.stamp,
                 .user = version.user,
                 .system = std::move(system),
                 .replica = identity};
  if (!key.ends_with('/')) {
    put.same_bytes_as = XLFS_TRY(store.open(bucket, key, version.id));
    put.encrypt = store.can_encrypt() && is_encrypted(version);
    // A peer that has the version under its real key then needs none of its bytes.
    set_value(put.system, keys::kSource, concat(version_name(version.id), ' ', key));
  }
  return put;
}

Result<std::vector<Operation>> remove_but_keep(SiteStore& store, RemoveVersion removal,
                                               std::span<const ObjectVersion> entries,
                                               std::optional<std::chrono::nanoseconds> history,
                                               Timestamp now) {
  Timestamp until = std::min(now, removal.removed_at.value_or(now));
  const ObjectVersion* held = nullptr;
  for (const ObjectVersion& entry : entries) {
    if (marks::is_hidden(entry)) continue;
    if (entry.id == removal.id) {
      held = &entry;
      break;
    }
    until = entry.stamp;
  }
  std::vector<Operation> operations;
  if (held != nullptr && !is_shadow(removal.key))
    removal.copied_for =
        XLFS_TRY(detach_holders(store, removal.bucket, removal.key, entries, removal.id));
  if (!removal.copied_for.empty() && removal.key.ends_with('/')) {
    // A marker's states cannot leave it, so it becomes a tombstone, which shows as no directory.
    DeleteKey tombstone{removal.bucket, removal.key, now};
    tombstone.replica = {VersionId(), held->stamp + (held->delete_marker ? 0ns : 1ns)};
    return std::vector<Operation>{std::move(tombstone)};
  }
  const bool is_history =
      history && until > now - *history && !removal.retires_checkpoint && !is_shadow(removal.key);
  if (held != nullptr && (is_history || !removal.copied_for.empty())) {
    if (removal.key.ends_with('/')) {
      operations = XLFS_TRY(keep_marker(store, removal, until));
    } else {
      ObjectVersion kept = *held;
      set_time(kept.system, keys::kKeptUntil, is_history ? until : kept.stamp);
      operations.push_back(
          XLFS_TRY(copy_to_shadow(store, keys::kKeptPrefix, removal.bucket, removal.key, kept)));
      if (!removal.copied_for.empty()) operations.push_back(note_holders(removal));
    }
    // is_moved overrides object lock, so leave it unset if a lock must refuse the removal.
    removal.is_moved =
        removal.is_moved || check_unlocked(held->user, now, removal.bypass_governance).ok();
  }
  operations.emplace_back(std::move(removal));
  return operations;
}

Result<std::vector<ObjectVersion>> versions_with_shadows(StoreHistory& store,
                                                         std::string_view bucket,
                                                         std::string_view key,
                                                         const Moment* moment) {
  if (moment != nullptr && moment->snapshot)
    return versions_in_snapshot(store, bucket, key, *moment->snapshot);
  std::vector<ObjectVersion> all = XLFS_TRY(store.versions(bucket, key));
  bool has_shadows = false;
  for (const std::string_view prefix : kShadowPrefixes) {
    for (ObjectVersion& version : XLFS_TRY(store.versions(bucket, concat(prefix, key)))) {
      const auto is_same = [&](const ObjectVersion& known) {
        return known.id == version.id && known.stamp == version.stamp;
      };
      if (moment != nullptr && key.ends_with('/')) erase_stranded_states(all, version, *moment);
      if (moment != nullptr && !counts_at(version, *moment)) continue;
      if (const auto known = std::ranges::find_if(all, is_same); known == all.end()) {
        all.push_back(std::move(version));
        has_shadows = true;
      } else if (moment != nullptr) {
        // The version has since returned to the real key. The shadow knows when it first arrived.
        set_term(known->system, keys::kJoinedIn,
                 std::min(term_in(known->system, keys::kJoinedIn),
                          term_in(version.system, keys::kJoinedIn)));
        // Or it is a checkpoint that a snapshot keeps in the real key.
        copy_value(version.system, known->system, keys::kShownUntil);
      }
    }
  }
  if (has_shadows) std::ranges::stable_sort(all, std::greater<>(), &ObjectVersion::stamp);
  return all;
}

Result<void> detach_snapshots(SiteStore& store, const std::function<bool(const Snapshot&)>& picks) {
  const auto is_due = [&picks](const Snapshot& one) {
    return one.is_whole() && !one.is_detached && picks(one);
  };
  // Editing holds up every write, so first see whether anything would change.
  if (std::ranges::none_of(*store.snapshots(), is_due)) return {};
  return store.edit_snapshots([&](std::vector<Snapshot>& all, BatchId) -> Result<void> {
    for (Snapshot& one : all) one.is_detached = one.is_detached || is_due(one);
    return {};
  });
}

Result<std::shared_ptr<const Snapshot>> still_whole(StoreHistory& store, const Snapshot& snapshot) {
  if (auto found = snapshot_with_id(store.snapshots(), snapshot.id); found && found->is_whole())
    return found;
  return Error(ErrorCode::kStale, "the snapshot ", snapshot.name, " has been deleted");
}

}  // namespace xlfs
