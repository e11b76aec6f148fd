#include "engine/store/key_plan.h"

#include <algorithm>

#include "engine/base/text.h"
#include "engine/base/time_format.h"
#include "engine/meta/key_name.h"
#include "engine/meta/marker_history.h"
#include "engine/meta/object_lock.h"
#include "engine/meta/replication_marks.h"
#include "engine/meta/version_name.h"
#include "engine/meta/version_view.h"
#include "engine/metadata_keys.h"
#include "engine/store/usage_ledger.h"

namespace xlfs {
namespace {

using Kind = Change::Kind;

// Every change to a key rewrites its inline bytes, so all its versions share this much.
constexpr uint64_t kMaxInlineBytesPerKey = 256 * kKiB;
// About what its entry takes anyway, and far less than a data directory.
constexpr uint64_t kAlwaysInlineBytes = kKiB;

void set(Metadata& metadata, std::string_view key, std::string_view value) {
  metadata[std::string(key)] = value;
}

void erase_private_keys(Metadata& system) {
  std::erase_if(system, [](const auto& field) { return is_private_key(field.first); });
}

void mark_pending(StoredVersion& version, const std::string& bucket, const PlanContext& context) {
  set(version.system, marks::kReplicationStatus, marks::pending_terms(context.peers, bucket));
  set(version.system, marks::kReplicationTimestamp, format_rfc3339(context.now));
}

Result<SharedBytes> bytes_of(const Part& part) {
  if (const auto* held = dynamic_cast<const MemoryPart*>(&part)) return held->bytes();
  std::string bytes(part.size_bytes(), '\0');
  XLFS_TRY(part.read(0, bytes));
  return std::make_shared<const std::string>(std::move(bytes));
}

Result<void> check_parts(const PutVersion& put) {
  const auto& numbers = put.part_numbers;
  if (std::find(put.parts.begin(), put.parts.end(), nullptr) != put.parts.end() ||
      (!numbers.empty() && (numbers.size() != put.parts.size() || numbers.front() == 0 ||
                            numbers.back() > INT32_MAX)) ||
      std::adjacent_find(numbers.begin(), numbers.end(), std::greater_equal<>()) != numbers.end()) {
    return Error{ErrorCode::kInvalidArgument,
                 "each part needs a number, and these must ascend from 1"};
  }
  uint64_t size = 0;
  for (const PartPtr& part : put.parts) size += std::min(part->size_bytes(), kMaxObjectBytes + 1);
  if (put.parts.size() > kMaxParts || size > kMaxObjectBytes) {
    return Error{ErrorCode::kTooLarge, "an object has at most 10,000 parts and 5 TiB"};
  }
  return {};
}

// Two sites may have changed a retention at once, and then the peer's change is not to be retried.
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

KeyPlan::KeyPlan(std::string bucket, std::string key, std::vector<StoredVersion> versions)
    : bucket_(std::move(bucket)),
      key_(std::move(key)),
      versions_(std::move(versions)),
      existed_(!versions_.empty()),
      used_bytes_before_(used_bytes()) {
  for (const StoredVersion& version : versions_) {
    if (version.has_part_files()) old_directories_.insert(version.data_directory);
  }
}

bool KeyPlan::is_system() const {
  return bucket_ == keys::kSystemBucket;
}

uint64_t KeyPlan::used_bytes() const {
  return is_system() ? 0 : used_bytes_of(key_, versions_);
}

const StoredVersion* KeyPlan::current() const {
  const auto found = std::find_if(versions_.begin(), versions_.end(), is_visible);
  return found == versions_.end() ? nullptr : &*found;
}

StoredVersion* KeyPlan::find(const VersionId& id) {
  const auto found = std::find_if(
      versions_.begin(), versions_.end(),
      [&](const StoredVersion& version) { return version.id == id && !version.is_free(); });
  return found == versions_.end() ? nullptr : &*found;
}

const KeyPlan::NewData* KeyPlan::new_data(const StoredVersion& version) const {
  const auto found = new_data_.find(version.data_directory);
  return found == new_data_.end() || !version.has_data() ? nullptr : &found->second;
}

std::vector<Uuid> KeyPlan::retired() const {
  std::set<Uuid> gone = old_directories_;
  for (const StoredVersion& version : versions_) {
    if (version.has_part_files()) gone.erase(version.data_directory);
  }
  return {gone.begin(), gone.end()};
}

Change KeyPlan::change(Kind kind, const StoredVersion& version) const {
  const auto inode = parse_integer<uint64_t>(value_of(version.system, keys::kInode));
  Change made{kind, bucket_, key_, version.id, version.stamp, plain_size_of(version)};
  made.inode = InodeNumber{inode.value_or(0)};
  made.is_encrypted = is_encrypted(version);
  if (kind != Kind::kVersionRemoved) made.etag = value_of(version.user, keys::kEtag);
  return made;
}

Result<void> KeyPlan::check_precondition(
    const std::function<Result<void>(const ObjectVersion*)>& holds) const {
  if (!holds) return {};
  if (current() == nullptr) return holds(nullptr);
  const ObjectVersion seen = view_of(*current());
  return holds(&seen);
}

// Only a null version is ever replaced. A directory marker has no bytes and keeps its old states,
// and the mount writes null versions only where object lock is off.
Result<void> KeyPlan::check_replaceable(const VersionId& id, const PlanContext& context) {
  const StoredVersion* old = find(id);
  if (old == nullptr || is_marker() || context.writer == Writer::kMount) return {};
  return check_destroyable(*old, {}, context.now, false);
}

void KeyPlan::drop(const VersionId& id) {
  std::erase_if(versions_,
                [&](const StoredVersion& old) { return old.id == id && !old.is_free(); });
  changed_ = true;
}

Change KeyPlan::insert(StoredVersion version, Versioning versioning) {
  const StoredVersion* replaced = find(version.id);
  if (is_marker() && replaced != nullptr && versioning != Versioning::kOff) {
    inherit_history(*replaced, version);
  }
  Change made =
      change(version.delete_marker ? Kind::kDeleteMarkerAdded : Kind::kVersionAdded, version);
  drop(version.id);
  versions_.insert(versions_.begin(), std::move(version));
  sort_versions(versions_);
  return made;
}

bool KeyPlan::identify(StoredVersion& version, Timestamp written_at,
                       const std::optional<Replica>& replica, Versioning versioning,
                       const PlanContext& context) {
  erase_private_keys(version.system);
  marks::erase_all(version.user, version.system);
  if (replica) {
    version.id = is_marker() ? VersionId() : replica->id;
    version.stamp = replica->stamp;
    set(version.system, marks::kReplicaStatus, marks::kReplica);
    set(version.system, marks::kReplicaTimestamp, format_rfc3339(context.now));
    if (!version.delete_marker) set(version.user, marks::kUserStatus, marks::kReplica);
    const StoredVersion* same = find(version.id);
    if (same != nullptr && (!version.id.is_nil() || same->stamp >= version.stamp)) return false;
    unnumbered_.erase(version.id);
    return true;
  }

  if (versioning == Versioning::kEnabled && !is_marker()) version.id = {Uuid::random()};
  constexpr std::chrono::nanoseconds kTick(1);
  const Timestamp newest = versions_.empty() ? Timestamp() : versions_.front().stamp;
  version.stamp = std::max(written_at, std::min(newest, Timestamp::max() - kTick) + kTick);
  if (is_system()) return true;
  version.system.emplace(keys::kFormat, "1");
  version.system.emplace(keys::kOrigin, context.deployment.str());
  unnumbered_.erase(version.id);
  if (version.system.emplace(keys::kBatch, "").second) unnumbered_.insert(version.id);
  if (const StoredVersion* parent = current()) {
    version.system.emplace(keys::kParent, version_name(parent->id));
  }
  if (!context.peers.empty()) mark_pending(version, bucket_, context);
  return true;
}

Result<void> KeyPlan::assign_inode(StoredVersion& version, const PlanContext& context) const {
  if (is_system() || version.system.contains(keys::kInode)) return {};
  const StoredVersion* replaced = current();
  const std::string_view inode = replaced == nullptr || replaced->delete_marker
                                     ? ""
                                     : value_of(replaced->system, keys::kInode);
  if (!inode.empty() && !XLFS_TRY(context.is_hard_linked(bucket_, inode))) {
    set(version.system, keys::kInode, inode);
  } else {
    set(version.system, keys::kInode, concat(static_cast<uint64_t>(inode_from_bits(random_u64()))));
  }
  return {};
}

// Sets the version's parts and the metadata about them, and leaves the stored bytes in `put.parts`.
Result<void> KeyPlan::describe_bytes(StoredVersion& version, PutVersion& put) const {
  const OpenVersion* same = put.same_bytes_as.get();
  if (same != nullptr) {
    if (same->version.delete_marker)
      return Error{ErrorCode::kInvalidArgument, "a delete marker has no bytes"};
    put.parts = same->parts;
    put.part_numbers.clear();
    for (const PartInfo& part : same->version.parts) put.part_numbers.push_back(part.number);
    for (const auto& field : same->version.system) {
      if (describes_bytes(field.first)) version.system.insert_or_assign(field.first, field.second);
    }
  }
  if (put.parts.empty()) put.parts.push_back(Staging::hold({}, PartId()));
  XLFS_TRY(check_parts(put));

  std::vector<PartId> ids;
  std::shared_ptr<const StoredVersion> source;
  for (PartPtr& part : put.parts) {
    const uint32_t number = put.part_numbers.empty() ? static_cast<uint32_t>(ids.size() + 1)
                                                     : put.part_numbers[ids.size()];
    ids.push_back(part->id());
    version.parts.push_back({number, part->size_bytes(), static_cast<int64_t>(part->size_bytes())});
    version.size_bytes += part->size_bytes();
    if (const auto* unreadable = dynamic_cast<const UnreadablePart*>(part.get())) {
      if (same == nullptr || !unreadable->source()) return unreadable->why();
      source = unreadable->source();
      part = PartPtr(unreadable->stored());
    }
  }
  if (source) {
    version.layout = source->layout;
    version.parts = source->parts;
    version.part_etags = source->part_etags;
    version.part_indexes = source->part_indexes;
    version.size_bytes = source->size_bytes;
    if (is_encrypted(version))
      version.system.emplace(kSealedForKey, concat(same->bucket, "/", same->key));
    if (value_of(version.system, kSealedForKey) == concat(bucket_, "/", key_)) {
      version.system.erase(std::string(kSealedForKey));
    }
  } else if (!why_undecodable(version).empty()) {
    // A writer that copied another version's metadata must not make plain bytes unreadable.
    std::erase_if(version.system, [](const auto& field) { return describes_bytes(field.first); });
  } else if (version.system.contains(kActualSizeKey) || version.parts.size() > 1) {
    set(version.system, kActualSizeKey, concat(version.size_bytes));
  }
  version.data_directory = Uuid::random();
  if (!is_system()) set_part_ids(version, ids);
  return {};
}

uint64_t KeyPlan::inline_bytes_besides(const VersionId& id) const {
  uint64_t bytes = 0;
  for (const StoredVersion& version : versions_) {
    if (version.has_inline_data() && version.id != id) bytes += version.size_bytes;
  }
  return bytes;
}

Result<void> KeyPlan::place_bytes(StoredVersion& version, std::vector<PartPtr> parts,
                                  PlanContext& context) {
  if (version.is_tiered()) return {};
  const int drives = context.drives.size();
  const uint64_t size = version.size_bytes;
  const std::optional<Layout> existing = context.builder.prevailing_layout(parts);
  version.layout = Layout::for_path(drives, is_system() ? drives / 2 : context.drives.parity(),
                                    object_path(bucket_, key_));

  const bool fits_log =
      parts.size() == 1 && size <= std::min(kBlockBytes, context.log_budget_bytes);
  const bool is_shareable = dynamic_cast<const VersionPart*>(parts[0].get()) != nullptr && existing;
  const bool goes_inline = fits_log && !is_shareable && version.parts[0].number == 1 &&
                           (size <= kAlwaysInlineBytes ||
                            size + inline_bytes_besides(version.id) <= kMaxInlineBytesPerKey);
  NewData& data = new_data_[version.data_directory];
  if (goes_inline || (fits_log && !existing && !parts[0]->id().is_nil())) {
    data.payload = XLFS_TRY(bytes_of(*parts[0]));
    context.log_budget_bytes -= size;
    if (goes_inline) set(version.system, kInlineDataKey, "true");
  } else {
    version.layout = existing.value_or(version.layout);
    data.parts = std::move(parts);
  }
  return {};
}

Result<Change> KeyPlan::put(PutVersion& put, const BucketRules& rules, PlanContext& context) {
  const Versioning versioning = rules.versioning;
  XLFS_TRY(check_precondition(put.precondition));
  if (!put.user.contains(keys::kEtag))
    return Error{ErrorCode::kInvalidArgument, "a version needs an ETag"};
  StoredVersion version;
  version.user = std::move(put.user);
  version.system = std::move(put.system);
  const bool is_newer = identify(version, put.written_at, put.replica, versioning, context);

  const StoredVersion* local = is_marker() ? find(VersionId()) : nullptr;
  if (local != nullptr && (local->delete_marker || !is_visible(*local))) local = nullptr;
  if (put.replica && local != nullptr) {
    std::optional<StoredVersion> merged = merge_markers(*local, version);
    if (!merged) return nothing();
    version = std::move(*merged);
    if (!is_newer) return insert(std::move(version), versioning);
  } else if (!is_newer) {
    return nothing();
  } else if (!put.replica) {
    XLFS_TRY(assign_inode(version, context));
    if (is_marker()) stamp_attributes(local, version);
    if (rules.default_retention && !retention_of(version.user) && !is_marker() &&
        !key_.starts_with(keys::kRecordPrefix) && !version.system.contains(keys::kCheckpoint)) {
      set_retention(version.user, retention_from(*rules.default_retention, context.now));
    }
  }
  XLFS_TRY(check_replaceable(version.id, context));
  XLFS_TRY(describe_bytes(version, put));
  XLFS_TRY(place_bytes(version, std::move(put.parts), context));
  return insert(std::move(version), versioning);
}

Result<Change> KeyPlan::erase(DeleteKey& erase, Versioning versioning, const PlanContext& context) {
  XLFS_TRY(check_precondition(erase.precondition));
  if (versioning == Versioning::kOff && (!erase.replica || erase.replica->id.is_nil())) {
    const StoredVersion* version = find(VersionId());
    if (version == nullptr || (erase.replica && version->stamp > erase.replica->stamp))
      return nothing();
    XLFS_TRY(check_replaceable(VersionId(), context));
    Change removed = change(Kind::kVersionRemoved, *version);
    drop(VersionId());
    return removed;
  }
  StoredVersion marker;
  marker.delete_marker = true;
  marker.system = std::move(erase.system);
  if (!identify(marker, erase.written_at, erase.replica, versioning, context)) return nothing();
  XLFS_TRY(check_replaceable(marker.id, context));
  return insert(std::move(marker), versioning);
}

Result<Change> KeyPlan::remove(const RemoveVersion& remove, const BucketRules& rules,
                               const PlanContext& context) {
  StoredVersion* version = find(remove.id);
  if (version == nullptr) return nothing();
  // A peer removes a checkpoint for the same reason, or because its own rule has let go of it.
  const bool is_replaced = remove.retires_checkpoint || context.writer == Writer::kPeer;
  const Result<void> unlocked = check_destroyable(
      *version, is_replaced && version != current() ? std::nullopt : rules.default_retention,
      context.now, remove.bypass_governance);
  if (remove.only_if) {
    const bool is_current = version == current();
    const bool is_alone =
        is_current && std::count_if(versions_.begin(), versions_.end(), is_visible) == 1;
    if (!remove.only_if({version->stamp, is_current, is_alone, !unlocked})) return nothing();
  }
  if (!unlocked) return remove.retires_checkpoint ? Result<Change>(nothing()) : unlocked.error();
  Change removed = change(Kind::kVersionRemoved, *version);
  if (!remove.tell_peers || context.peers.empty() || is_system()) {
    drop(remove.id);
    return removed;
  }
  if (!is_visible(*version)) return nothing();
  set(version->system, marks::kPurgeStatus, marks::pending_terms(context.peers, bucket_));
  changed_ = true;
  return removed;
}

Result<Change> KeyPlan::update(const UpdateVersion& update, const PlanContext& context) {
  StoredVersion* version = find(update.id);
  if (version == nullptr) return nothing();
  ObjectVersion view = view_of(*version);
  if (update.precondition) XLFS_TRY(update.precondition(view));
  if (update.edit) update.edit(view);
  // How the bytes are read is not the editor's to change.
  const auto is_fixed = [](const auto& field) {
    return is_private_key(field.first) || describes_bytes(field.first);
  };
  std::erase_if(view.system, is_fixed);
  std::copy_if(version->system.begin(), version->system.end(),
               std::inserter(view.system, view.system.end()), is_fixed);
  if (version->delete_marker) view.user.clear();
  if (!is_visible(*version) && !marks::is_hidden(view)) {
    // Its bytes are gone, so it cannot come back.
    Change removed = change(Kind::kVersionRemoved, *version);
    drop(update.id);
    return removed;
  }
  if (is_visible(*version)) {
    XLFS_TRY(guard_retention(*version, view, update.bypass_governance, context));
    if (marks::is_hidden(view)) XLFS_TRY(check_unlocked(version->user, context.now));
  }
  Change updated = change(Kind::kVersionUpdated, *version);
  updated.tags_changed =
      value_of(view.user, keys::kTagging) != value_of(version->user, keys::kTagging);
  updated.retention_changed = retention_of(view.user) != retention_of(version->user);
  updated.legal_hold_changed = has_legal_hold(view.user) != has_legal_hold(version->user);
  changed_ = changed_ || view.user != version->user || view.system != version->system;
  version->user = std::move(view.user);
  version->system = std::move(view.system);
  if (update.tell_peers && !context.peers.empty() && !is_system()) {
    if (is_visible(*version)) {
      mark_pending(*version, bucket_, context);
    } else {
      set(version->system, marks::kPurgeStatus, marks::pending_terms(context.peers, bucket_));
    }
    const auto shown = version->user.find(marks::kUserStatus);
    if (shown != version->user.end() && shown->second != marks::kReplica)
      shown->second = marks::kPending;
    changed_ = true;
  }
  return updated;
}

void KeyPlan::forget_states(Timestamp time) {
  StoredVersion* marker = find(VersionId());
  if (marker == nullptr) return;
  set_earlier_states(*marker, states_since(*marker, time));
  changed_ = true;
}

}  // namespace xlfs
