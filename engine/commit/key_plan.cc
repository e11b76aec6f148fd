#include "engine/commit/key_plan.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/base/time_format.h"
#include "engine/commit/usage_ledger.h"
#include "engine/meta/marker_history.h"
#include "engine/meta/object_lock.h"
#include "engine/meta/replication_marks.h"
#include "engine/meta/sealed_version.h"
#include "engine/meta/version_name.h"
#include "engine/meta/version_view.h"
#include "engine/past/shadows.h"
#include "engine/past/snapshot_holds.h"
#include "engine/read/listing.h"

namespace xlfs {
namespace {

using Kind = Change::Kind;

// Compares two null versions. The term counts first, so that a new primary's directories replace
// the old primary's.
bool is_later(const StoredVersion& a, const StoredVersion& b) {
  if (!a.system.contains(keys::kOrigin) || !b.system.contains(keys::kOrigin))
    return a.stamp > b.stamp;
  return std::pair(term_in(a.system), a.stamp) > std::pair(term_in(b.system), b.stamp);
}

// Whether the file with this inode number has several names in the bucket.
Result<bool> is_hard_linked(KeyReader& reader, const std::string& bucket, std::string_view inode) {
  if (!parse_integer<uint64_t>(inode)) return false;
  const auto record = XLFS_TRY(reader.read(concat(bucket, "/", keys::kLinkRecordPrefix, inode)));
  const auto names = XLFS_TRY(current_version(record.meta));
  return names && !names->delete_marker;
}

// Refuses an edit that weakens a retention. Two sites may have changed a retention at once, so a
// peer's edit succeeds without that change, rather than failing and being retried.
Result<void> guard_retention(const StoredVersion& version, ObjectVersion& edited,
                             bool bypass_governance, const PlanContext& context) {
  const std::optional<Retention> before = retention_of(version.user);
  Result<void> allowed =
      check_retention_change(before, retention_of(edited.user), context.now, bypass_governance);
  if (allowed || context.writer != Writer::kPeer) return allowed;
  set_retention(edited.user, before);
  return {};
}

}  // namespace

Result<void> check_destroyable(const StoredVersion& version,
                               const std::optional<DefaultRetention>& checkpoint_rule,
                               Timestamp now, bool bypass_governance) {
  if (version.delete_marker || !is_visible(version)) return {};
  XLFS_TRY(check_unlocked(version.user, now, bypass_governance));
  if (!checkpoint_rule || !version.system.contains(keys::kCheckpoint)) return {};
  Metadata implied;
  set_retention(implied, retention_from(*checkpoint_rule, version.stamp));
  return check_unlocked(implied, now, bypass_governance);
}

Result<KeyPlan> KeyPlan::open(PlanContext& context, std::string bucket, std::string key,
                              XlMeta stored, size_t kept) {
  KeyPlan plan(context);
  plan.bucket_ = std::move(bucket);
  plan.key_ = std::move(key);
  plan.kept_ = stored.size();
  plan.existed_ = stored.size() > 0;
  plan.stored_ = std::move(stored);
  XLFS_TRY(plan.decode_all_but(kept));
  return plan;
}

Result<void> KeyPlan::decode_all_but(size_t kept) {
  if (kept_ == 0) return {};
  const size_t count = stored_.size();
  while (kept > 0 &&
         !ends_counting(XLFS_TRY(stored_.versions(count - kept - 1, count - kept)).front()))
    --kept;
  auto more = XLFS_TRY(stored_.versions(count - kept_, count - kept));
  usage_before_ = kept_ == count
                      ? UsageTable::of(bucket_, key_, more)
                      : UsageTable::of(bucket_, key_, XLFS_TRY(stored_.versions(0, count - kept)));

  if (!is_system()) used_bytes_before_ += used_bytes_of(key_, more, kept_ == stored_.size());
  for (StoredVersion& version : more) {
    if (version.may_have_part_files()) old_directories_.insert(version.data_directory);
    has_layers_ = has_layers_ || is_patch(version) || is_support(version);
    versions_.push_back(std::move(version));
  }
  kept_ = kept;
  if (kept_ == 0) stored_ = {};
  return {};
}

Result<void> KeyPlan::reach(const std::optional<VersionId>& id,
                            const std::optional<Timestamp>& stamp) {
  if (kept_ == 0) return {};
  const size_t first = stored_.size() - kept_;
  // With two visible entries decoded, it is known which is current before and after the operation,
  // and that it is not the only one.
  bool matters = std::ranges::count_if(versions_, is_visible) < 2 ||
                 stamp.value_or(versions_.front().stamp) <= stored_.header(first).stamp;
  // What the kept entries count for depends on the last one that is decoded.
  for (size_t i = first - 1; id && !matters && i < stored_.size(); ++i) {
    matters = stored_.header(i).id == *id;
  }
  return matters ? decode_all_but(0) : Result<void>();
}

uint64_t KeyPlan::used_bytes() const {
  return is_system() ? 0 : used_bytes_of(key_, versions_);
}

const StoredVersion* KeyPlan::current() const {
  const auto found = std::ranges::find_if(versions_, is_visible);
  return found == versions_.end() ? nullptr : &*found;
}

StoredVersion* KeyPlan::find(const VersionId& id) {
  const auto found = std::ranges::find_if(versions_, [&](const StoredVersion& version) {
    return version.id == id && !version.is_free() && !is_support(version);
  });
  return found == versions_.end() ? nullptr : &*found;
}

const KeyPlan::NewData* KeyPlan::new_data(const StoredVersion& version) const {
  const auto found = new_data_.find(version.data_directory);
  return found == new_data_.end() || !version.has_data() ? nullptr : &found->second;
}

std::vector<Uuid> KeyPlan::retired() const {
  std::set<Uuid> gone = old_directories_;
  for (const StoredVersion& version : versions_) {
    if (version.may_have_part_files()) gone.erase(version.data_directory);
  }
  return {gone.begin(), gone.end()};
}

Change KeyPlan::change(Kind kind, const StoredVersion& version) const {
  const auto inode = parse_integer<uint64_t>(value_of(version.system, keys::kInode));
  Change made{kind, bucket_, key_, version.id, version.stamp, plain_size_of(version)};
  made.inode = InodeNumber{inode.value_or(0)};
  made.is_checkpoint = version.system.contains(keys::kCheckpoint);
  made.is_encrypted = is_encrypted(version);
  if (kind == Kind::kVersionAdded && is_patch(version)) made.patch_bytes = version.size_bytes;
  if (kind != Kind::kVersionRemoved) made.etag = value_of(version.user, keys::kEtag);
  return made;
}

ObjectVersion KeyPlan::plain_view(const StoredVersion& version) const {
  ObjectVersion view = view_of(version);
  sealed_version::reveal(context_.ring, bucket_, key_, view);
  return view;
}

Result<void> KeyPlan::check_precondition(
    const std::function<Result<void>(const ObjectVersion*)>& holds) const {
  if (!holds) return {};
  if (current() == nullptr) return holds(nullptr);
  const ObjectVersion seen = plain_view(*current());
  return holds(&seen);
}

// Only a null version is ever replaced. A directory marker has no bytes and keeps its old states,
// and the mount writes null versions only where object lock is off.
Result<void> KeyPlan::check_replaceable(const VersionId& id) {
  const StoredVersion* old = find(id);
  if (old == nullptr || is_marker() || context_.writer == Writer::kMount) return {};
  XLFS_TRY(check_not_held(*old));
  return check_destroyable(*old, {}, context_.now, false);
}

Result<const Snapshot*> KeyPlan::find_holder(const StoredVersion& version,
                                             const RemoveVersion& remove) const {
  const Snapshots& snapshots = context_.snapshots;
  if (!is_visible(version) || snapshot_with_bucket(snapshots, bucket_) == nullptr) return nullptr;
  std::vector<const Snapshot*> holders;
  if (is_marker()) {
    std::vector<ObjectVersion> states = earlier_states(version);
    states.insert(states.begin(), view_of(version));
    holders = holders_of_marker(snapshots, bucket_, key_, states,
                                !XLFS_TRY(names_on_drives(context_.reader, bucket_, key_)).empty());
  } else {
    std::vector<DatedVersion> visible;
    size_t index = 0;
    for (const StoredVersion& entry : versions_) {
      if (&entry == &version) index = visible.size();
      if (is_visible(entry)) visible.push_back({entry.stamp, &entry.system, entry.delete_marker});
    }
    // This stands for the entries that are not decoded. It only matters that they exist.
    if (kept_ > 0) visible.push_back(visible.back());
    holders = holders_of(snapshots, bucket_, key_, visible, index);
  }
  for (const Snapshot* holder : holders) {
    // While a snapshot arrives, so do the removals that were made before it.
    if (holder->state == Snapshot::State::kArriving && context_.writer == Writer::kPeer) continue;
    if (!contains(remove.copied_for, holder->id) && !copied_for_.contains(holder->id))
      return holder;
  }
  return nullptr;
}

Result<void> KeyPlan::check_not_held(const StoredVersion& version) const {
  if (const Snapshot* holder = XLFS_TRY(find_holder(version)))
    return held_by(*holder, "this version");
  return {};
}

void KeyPlan::mark_time_of_arrival(StoredVersion& version) const {
  version.system.erase(std::string(keys::kWrittenAfter));
  if (!context_.written_after.empty() && !is_system())
    set_value(version.system, keys::kWrittenAfter, context_.written_after);
}

void KeyPlan::drop(const VersionId& id) {
  StoredVersion* const old = find(id);
  if (old != nullptr && has_layers_ && old->has_part_files()) {
    make_support(*old);
  } else if (old != nullptr) {
    versions_.erase(versions_.begin() + (old - versions_.data()));
  }
  changed_ = true;
}

Change KeyPlan::destroy(const StoredVersion& version) {
  Change removed = change(Kind::kVersionRemoved, version);
  drop(removed.version);
  return removed;
}

void KeyPlan::mark_pending(StoredVersion& version) const {
  const std::string terms = marks::pending_terms(context_.peers, bucket_);
  set_value(version.system, marks::kReplicationStatus, terms);
  set_value(version.system, marks::kReplicationTimestamp, format_rfc3339(context_.now));
}

Change KeyPlan::insert(StoredVersion version, Versioning versioning) {
  const StoredVersion* replaced = find(version.id);
  if (is_marker() && replaced != nullptr && versioning != Versioning::kOff) {
    inherit_history(*replaced, version, needed_by(context_.snapshots, bucket_, key_));
  }
  Change made =
      change(version.delete_marker ? Kind::kDeleteMarkerAdded : Kind::kVersionAdded, version);
  if (version.size_bytes > 0) made.content = content_of(version);
  if (const StoredVersion* old = current();
      old != nullptr && old->size_bytes > 0 && !old->system.contains(keys::kCheckpoint))
    made.replaced_content = content_of(*old);
  drop(version.id);
  versions_.insert(versions_.begin(), std::move(version));
  sort_versions(versions_);
  return made;
}

bool KeyPlan::identify(StoredVersion& version, Timestamp written_at,
                       const std::optional<Replica>& replica, Versioning versioning) {
  std::erase_if(version.system, [](const auto& field) { return is_private_key(field.first); });
  marks::erase_all(version.user, version.system);
  mark_time_of_arrival(version);
  if (std::exchange(has_lost_past_, false) && !is_system())
    set_value(version.system, keys::kParent, keys::kLostParent);
  if (replica) {
    version.id = is_marker() ? VersionId() : replica->id;
    version.stamp = replica->stamp;
    set_value(version.system, marks::kReplicaStatus, marks::kReplica);
    set_value(version.system, marks::kReplicaTimestamp, format_rfc3339(context_.now));
    if (!version.delete_marker) set_value(version.user, marks::kUserStatus, marks::kReplica);
    const StoredVersion* same = find(version.id);
    if (same != nullptr && (!version.id.is_nil() || !is_later(version, *same))) return false;
    unnumbered_.erase(version.id);
    return true;
  }

  if (versioning == Versioning::kEnabled && !is_marker()) version.id = {Uuid::random()};
  constexpr std::chrono::nanoseconds kTick(1);
  const Timestamp newest = versions_.empty() ? Timestamp() : versions_.front().stamp;
  version.stamp = std::max(written_at, std::min(newest, Timestamp::max() - kTick) + kTick);
  if (is_system()) return true;
  version.system.emplace(keys::kFormat, "1");
  version.system.emplace(keys::kOrigin, context_.deployment.str());
  if (context_.term != TermId{} && !version.system.contains(keys::kTerm))
    set_term(version.system, keys::kTerm, context_.term);
  unnumbered_.erase(version.id);
  if (version.system.emplace(keys::kBatch, "").second) unnumbered_.insert(version.id);
  if (const StoredVersion* parent = current()) {
    version.system.emplace(keys::kParent, version_name(parent->id));
  }
  if (value_of(version.system, keys::kParent).empty())
    version.system.erase(std::string(keys::kParent));
  if (!context_.peers.empty()) mark_pending(version);
  return true;
}

Result<void> KeyPlan::assign_inode(StoredVersion& version) const {
  if (is_system() || version.system.contains(keys::kInode)) return {};
  const StoredVersion* replaced = current();
  const std::string_view inode = replaced == nullptr || replaced->delete_marker
                                     ? ""
                                     : value_of(replaced->system, keys::kInode);
  if (!inode.empty() && !XLFS_TRY(is_hard_linked(context_.reader, bucket_, inode))) {
    set_value(version.system, keys::kInode, inode);
  } else {
    set_value(version.system, keys::kInode,
              concat(static_cast<uint64_t>(inode_from_bits(random_u64()))));
  }
  return {};
}

Result<Change> KeyPlan::put(PutVersion& put, const BucketRules& rules) {
  const Versioning versioning = rules.versioning;
  XLFS_TRY(check_precondition(put.precondition));
  if (!put.user.contains(keys::kEtag)) return invalid("a version needs an ETag");
  StoredVersion version;
  version.user = std::move(put.user);
  version.system = std::move(put.system);
  if (context_.writer != Writer::kMount && current() != nullptr) {
    // Without this, overwriting a file whose key is a hash would lose its name on the mount.
    const auto name = current()->system.find(keys::kName);
    if (name != current()->system.end()) version.system.insert(*name);
  }
  const bool is_newer = identify(version, put.written_at, put.replica, versioning);

  const StoredVersion* local = is_marker() ? find(VersionId()) : nullptr;
  if (local != nullptr && (local->delete_marker || !is_visible(*local))) local = nullptr;
  const bool is_of_another_term = local != nullptr && version.system.contains(keys::kOrigin) &&
                                  local->system.contains(keys::kOrigin) &&
                                  term_in(version.system) != term_in(local->system);
  if (put.replica && local != nullptr && !is_of_another_term) {
    std::optional<StoredVersion> merged = merge_markers(*local, version);
    if (!merged) return nothing();
    version = std::move(*merged);
    mark_time_of_arrival(version);
    if (!is_newer) return insert(std::move(version), versioning);
  } else if (!is_newer) {
    return nothing();
  } else if (!put.replica) {
    XLFS_TRY(assign_inode(version));
    if (is_marker()) stamp_attributes(local, version);
    if (rules.default_retention && !retention_of(version.user) && !is_marker() &&
        !key_.starts_with(keys::kRecordPrefix) && !version.system.contains(keys::kCheckpoint)) {
      set_retention(version.user, retention_from(*rules.default_retention, context_.now));
    }
  }
  XLFS_TRY(check_replaceable(version.id));
  std::string etag(value_of(version.user, keys::kEtag));
  // Each checkpoint would have to log again all the bytes that the key has inline.
  const bool is_busy =
      version.system.contains(keys::kCheckpoint) && inline_bytes_besides(version.id) > 0;
  XLFS_TRY(store_bytes(version, put, rules, is_busy ? Placement::kInFiles : Placement::kAnywhere));
  if (put.patch) XLFS_TRY(attach_bases(version, *put.patch));
  Change added = insert(std::move(version), versioning);
  added.etag = std::move(etag);
  return added;
}

Result<Change> KeyPlan::erase(DeleteKey& erase, Versioning versioning) {
  XLFS_TRY(check_precondition(erase.precondition));
  if (versioning == Versioning::kOff && (!erase.replica || erase.replica->id.is_nil())) {
    const StoredVersion* version = find(VersionId());
    if (version == nullptr || (erase.replica && version->stamp > erase.replica->stamp))
      return nothing();
    XLFS_TRY(check_replaceable(VersionId()));
    return destroy(*version);
  }
  StoredVersion marker;
  marker.delete_marker = true;
  marker.system = std::move(erase.system);
  if (!identify(marker, erase.written_at, erase.replica, versioning)) return nothing();
  XLFS_TRY(check_replaceable(marker.id));
  return insert(std::move(marker), versioning);
}

Result<Change> KeyPlan::remove(const RemoveVersion& remove, const BucketRules& rules) {
  StoredVersion* version = find(remove.id);
  if (version == nullptr || (remove.only_if_hidden && is_visible(*version))) return nothing();
  // A peer removes a checkpoint because it was replaced, or because the peer's own rule let it go.
  const bool is_replaced = remove.retires_checkpoint || context_.writer == Writer::kPeer;
  const Result<void> unlocked = check_destroyable(
      *version, is_replaced && version != current() ? std::nullopt : rules.default_retention,
      context_.now, remove.bypass_governance);
  const Snapshot* const holder = XLFS_TRY(find_holder(*version, remove));
  if (holder != nullptr && remove.covers_if_held) {
    if (version != current() || version->delete_marker) return nothing();
    DeleteKey cover{bucket_, key_, context_.now};
    return erase(cover, Versioning::kEnabled);
  }
  if (remove.only_if) {
    const bool is_current = version == current();
    const bool is_alone = is_current && std::ranges::count_if(versions_, is_visible) == 1;
    if (!remove.only_if({version->stamp, is_current, is_alone, !unlocked || holder != nullptr}))
      return nothing();
  }
  if (holder != nullptr)
    return remove.retires_checkpoint ? Result<Change>(nothing()) : held_by(*holder, "this version");
  if (!unlocked && !remove.is_moved)
    return remove.retires_checkpoint ? Result<Change>(nothing()) : unlocked.error();
  copied_for_.insert(remove.copied_for.begin(), remove.copied_for.end());
  std::vector<Uuid> told = context_.peers;
  std::erase_if(told, [&](const Uuid& peer) { return contains(remove.spared_peers, peer); });
  if (!remove.tell_peers || told.empty() || is_system()) return destroy(*version);
  if (!is_visible(*version)) return nothing();
  Change removed = change(Kind::kVersionRemoved, *version);
  std::optional<StoredVersion> support;
  if (has_layers_ && version->has_part_files()) make_support(support.emplace(*version));
  if (remove.replaced_at) set_time(version->system, keys::kReplacedAt, *remove.replaced_at);
  set_value(version->system, marks::kPurgeStatus, marks::pending_terms(told, bucket_));
  set_time(version->system, keys::kRemovedAt, remove.removed_at.value_or(context_.now));
  set_term(version->system, keys::kRemovedInTerm, remove.term.value_or(context_.term));
  if (support)
    versions_.insert(versions_.begin() + (version - versions_.data()), std::move(*support));
  changed_ = true;
  return removed;
}

std::optional<Gap> KeyPlan::gap_left_by(const RemoveVersion& remove) const {
  const std::string_view key = real_key_of(key_);
  if (key.starts_with(keys::kRecordPrefix) || key_.starts_with(keys::kStrandedPrefix))
    return std::nullopt;
  std::vector<const StoredVersion*> visible;
  for (const StoredVersion& version : versions_) {
    if (is_visible(version)) visible.push_back(&version);
  }
  const auto found = std::ranges::find(visible, remove.id, &StoredVersion::id);
  if (found == visible.end()) return std::nullopt;
  const StoredVersion& version = **found;
  Gap gap{std::string(key), version.stamp,
          found == visible.begin() ? remove.removed_at.value_or(context_.now) : found[-1]->stamp};
  gap.until = time_in(version.system, keys::kKeptUntil).value_or(gap.until);
  for (const std::string_view since : {keys::kOpenSince, keys::kParkedSince}) {
    gap.from = std::min(gap.from, time_in(version.system, since).value_or(gap.from));
  }
  if (found + 1 == visible.end() && kept_ == 0) {
    // If this oldest version had predecessors, it alone told of them, so the gap reaches back to
    // the beginning. If it is a delete marker, the key still reads as absent after its stamp.
    if (version.system.contains(keys::kParent) || is_marker()) gap.from = Timestamp();
    if (version.delete_marker) gap.until = version.stamp;
  }
  return gap;
}

Result<Change> KeyPlan::update(const UpdateVersion& update) {
  StoredVersion* version = find(update.id);
  if (version == nullptr) return nothing();
  ObjectVersion view = plain_view(*version);
  if (update.precondition) XLFS_TRY(update.precondition(view));
  if (update.edit) update.edit(view);
  // An edit may not change the metadata that says how the bytes are read.
  const auto is_fixed = [](const auto& field) {
    return is_private_key(field.first) || describes_bytes(field.first);
  };
  std::erase_if(view.system, is_fixed);
  std::copy_if(version->system.begin(), version->system.end(),
               std::inserter(view.system, view.system.end()), is_fixed);
  const std::string etag(value_of(view.user, keys::kEtag));
  if (is_encrypted(*version))
    set_value(view.user, keys::kEtag, value_of(version->user, keys::kEtag));
  if (version->delete_marker) view.user.clear();
  // A hidden entry's bytes are gone, so an edit that would make it visible removes it instead.
  if (!is_visible(*version) && !marks::is_hidden(view)) return destroy(*version);
  if (is_visible(*version)) {
    XLFS_TRY(guard_retention(*version, view, update.bypass_governance, context_));
    if (marks::is_hidden(view)) {
      XLFS_TRY(check_unlocked(version->user, context_.now));
      XLFS_TRY(check_not_held(*version));
      if (has_layers_) return invalid("an edit cannot hide a version that a patch may need");
    }
  }
  Change updated = change(Kind::kVersionUpdated, *version);
  updated.etag = etag;
  updated.tags_changed =
      value_of(view.user, keys::kTagging) != value_of(version->user, keys::kTagging);
  updated.retention_changed = retention_of(view.user) != retention_of(version->user);
  updated.legal_hold_changed = has_legal_hold(view.user) != has_legal_hold(version->user);
  changed_ = changed_ || view.user != version->user || view.system != version->system;
  version->user = std::move(view.user);
  version->system = std::move(view.system);
  if (update.edits_earlier_states && is_marker()) {
    std::vector<ObjectVersion> states = earlier_states(*version);
    std::ranges::for_each(states, update.edit);
    set_earlier_states(*version, states);
    changed_ = true;
  }

  if (update.tell_peers && !context_.peers.empty() && !is_system()) {
    if (is_visible(*version)) {
      mark_pending(*version);
    } else {
      set_value(version->system, marks::kPurgeStatus,
                marks::pending_terms(context_.peers, bucket_));
    }
    const auto shown = version->user.find(marks::kUserStatus);
    if (shown != version->user.end() && shown->second != marks::kReplica)
      shown->second = marks::kPending;
    changed_ = true;
  }
  return updated;
}

Result<void> KeyPlan::edit_entries(const std::function<bool(StoredVersion&)>& edit) {
  XLFS_TRY(decode_all_but(0));
  for (StoredVersion& entry : versions_) changed_ = edit(entry) || changed_;
  return {};
}

void KeyPlan::forget_states(Timestamp time) {
  StoredVersion* marker = find(VersionId());
  if (marker == nullptr) return;
  set_earlier_states(*marker,
                     states_since(*marker, time, needed_by(context_.snapshots, bucket_, key_)));
  changed_ = true;
}

}  // namespace xlfs
