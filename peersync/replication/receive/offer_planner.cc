#include "peersync/replication/receive/offer_planner.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/meta/replication_marks.h"
#include "engine/past/shadows.h"
#include "engine/patch/part_layout.h"
#include "engine/read/ciphertext.h"
#include "peersync/replication/wire/version_edits.h"

namespace xlfs {
namespace {

using wire::Answer;
using wire::Entry;

// For less than this, room is not checked in advance. A lack of it shows when the bytes come.
constexpr uint64_t kLeastCheckedBytes = kMiB;

// The keys that may hold the bytes of an entry: its own, its source's, and a shadow's real key.
std::vector<std::string> keys_with_bytes_of(const Entry& entry) {
  std::vector<std::string> found{entry.key};
  // The source version may never have arrived, so every version of its key counts.
  const std::string_view source = value_of(entry.system, keys::kSource);
  if (!source.empty()) found.emplace_back(source.substr(source.find(' ') + 1));
  if (is_shadow(entry.key)) found.emplace_back(real_key_of(entry.key));
  return found;
}

Result<void> check_entry(const Entry& entry) {
  XLFS_TRY(check_bucket_name(entry.bucket));
  const bool own_metadata = std::ranges::all_of(entry.system, [](auto& field) {
    return wire::travels(field.first) || field.first == wire::kEncryptedKey;
  });
  uint64_t size_bytes = 0;
  uint32_t last_number = 0;
  bool sound_parts = true;
  for (const wire::PartEntry& part : entry.parts) {
    size_bytes += part.info.size_bytes;
    sound_parts = sound_parts && part.info.size_bytes > 0 &&
                  part.info.number > std::exchange(last_number, part.info.number);
  }
  if (own_metadata && sound_parts && size_bytes <= kMaxObjectBytes && !entry.key.empty() &&
      !entry.key.starts_with(keys::kKeptPrefix) &&
      (entry.kind == Entry::Kind::kRemoval || unix_ns(entry.stamp) > 0)) {
    return {};
  }
  return invalid("the entry is not a valid version");
}

// A snapshot here ignores a version that arrives after it. Another site would take that version for
// a part of it, so such a snapshot is not passed on any more.
Result<void> detach_lacking(LocalStore& store, const Entry& entry,
                            std::span<const ObjectVersion> history) {
  if (entry.key.ends_with('/')) return {};
  return detach_snapshots(store, [&](const Snapshot& snapshot) {
    const auto covers = [&](const ObjectVersion& held) {
      return held.stamp >= entry.stamp && snapshot.includes(held.stamp, held.system);
    };
    return snapshot.has_bucket(entry.bucket) && snapshot.includes(entry.stamp, entry.system) &&
           std::ranges::none_of(history, covers);
  });
}

// A removal is passed on for two reasons. A third site may miss it if its sender is lost, and would
// then offer the version again. And this site's own copy may reach a site after the removal has.
bool must_pass_on(const ObjectVersion& held, bool is_retired, std::span<const Uuid> peers,
                  std::string_view bucket) {
  if (peers.size() < 2) return marks::is_owed(held, peers, bucket);
  return !is_retired || held.system.contains(marks::kReplicationStatus) || !marks::is_replica(held);
}

// Takes later edits to a version that is here already. The sender checked who may weaken a lock.
std::vector<Operation> later_edits(const Entry& entry, ObjectVersion held) {
  if (marks::is_hidden(held) || held.stamp != entry.stamp ||
      !edits::merge(held, entry.user, entry.system)) {
    return {};
  }
  const auto edit = [user = entry.user, system = entry.system](ObjectVersion& version) {
    edits::merge(version, user, system);
  };
  return {UpdateVersion{.bucket = entry.bucket,
                        .key = entry.key,
                        .id = entry.id,
                        .edit = edit,
                        .bypass_governance = true}};
}

}  // namespace

bool OfferPlanner::is_bound_by_term(const Entry& entry) const {
  return !own_.opener.is_nil() && is_of_older_term(entry, own_.term) &&
         !site_.is_exempt(entry.bucket);
}

Result<Answer::Kind> OfferPlanner::verdict_on(const Entry& entry,
                                              std::vector<Operation>& corrections) {
  if (!is_bound_by_term(entry)) return Answer::Kind::kStored;
  const auto held = histories_.of({entry.bucket, entry.key});
  if (held.is(ErrorCode::kCorrupt))
    return judge_->had_arrived(entry) ? Answer::Kind::kStored : Answer::Kind::kStranded;
  if (held.is(ErrorCode::kNoSuchBucket)) return Answer::Kind::kStranded;
  if (!held) return held.error();
  return judge_->judge(entry, **held, corrections);
}

// A part that cannot be opened counts as missing, and the peer then sends its bytes.
void OfferPlanner::find_parts(const Entry& entry) {
  std::map<PartId, uint64_t> wanted;
  for (const wire::PartEntry& part : entry.parts) {
    if (part.bytes || part.info.id.is_nil() || known_.contains(part.info.id)) continue;
    if (PartPtr waiting = waiting_.find(part.info.id)) {
      known_[part.info.id] = std::move(waiting);
    } else {
      wanted[part.info.id] = part.info.size_bytes;
    }
  }
  const auto take_from = [&](std::string_view key, const VersionId& id) {
    const auto opened = store_.open(entry.bucket, key, id);
    if (!opened) return;
    const auto held = as_ciphertext(*opened);
    for (const PartPtr& part : held->version.patch ? folded_parts(*held) : held->parts) {
      if (wanted.erase(part->id()) > 0) known_[part->id()] = part;
    }
  };
  const auto search = [&](std::string_view key) {
    if (wanted.empty()) return;
    const auto history = histories_.of({entry.bucket, std::string(key)});
    if (!history) return;
    const auto is_wanted = [&](const PartInfo& part) { return wanted.contains(part.id); };
    // Only opening a patch shows its parts, so just the newest is looked at.
    bool has_tried_patch = false;
    for (const ObjectVersion& version : **history) {
      if (marks::is_hidden(version) || wanted.empty()) continue;
      if (version.patch ? !std::exchange(has_tried_patch, true)
                        : std::ranges::any_of(version.parts, is_wanted))
        take_from(key, version.id);
    }
  };
  for (const std::string& key : keys_with_bytes_of(entry)) search(key);
}

bool OfferPlanner::find_bases(Entry& entry, bool encrypts) {
  const auto find_in = [&](const std::string& key, const ContentId& base) {
    const auto history = histories_.of({entry.bucket, key});
    if (!history) return false;
    const auto held = std::ranges::find_if(**history, [&](const ObjectVersion& version) {
      return !marks::is_hidden(version) && !version.delete_marker &&
             is_encrypted(version) == encrypts && content_of(version) == base;
    });
    if (held == (*history)->end()) return false;
    if (key == entry.key && held->stamp < entry.stamp &&
        (held->patch || held->size_bytes > kMaxInlineBytes))
      return true;
    auto opened = store_.open(entry.bucket, key, held->id);
    if (opened) entry.patch->sources.push_back(opened.take());
    return opened.ok();
  };
  const std::vector<std::string> keys = keys_with_bytes_of(entry);
  return std::ranges::all_of(entry.patch->bases, [&](const ContentId& base) {
    const auto planned = planned_.find({{entry.bucket, entry.key}, base});
    return (planned != planned_.end() && planned->second == encrypts) ||
           std::ranges::any_of(keys, [&](const std::string& key) { return find_in(key, base); });
  });
}

Result<EntryPlan> OfferPlanner::plan_removal(const Entry& entry,
                                             std::span<const ObjectVersion> history) {
  const ObjectVersion* successor = nullptr;
  auto held = history.begin();
  for (; held != history.end() && held->id != entry.id; ++held) {
    if (!marks::is_hidden(*held)) successor = &*held;
  }
  // Null versions share an id, so the stamp tells whether this is the one that was removed.
  if (held == history.end() || marks::is_hidden(*held) ||
      (entry.id.is_nil() && held->stamp > entry.stamp))
    return EntryPlan();
  const bool is_stale = is_bound_by_term(entry);
  EntryPlan plan{.is_passed_on = true};
  if (is_stale && successor == nullptr) {
    if (judge_) XLFS_TRY(judge_->judge(entry, history, plan.operations));
    return plan;
  }
  if (site_.deletion_check) XLFS_TRY(site_.deletion_check(entry.bucket, entry.key, entry.id));

  const bool is_retired = held->system.contains(keys::kCheckpoint) && successor != nullptr &&
                          successor->system.contains(keys::kReplaces);
  // A checkpoint of an earlier term stays, since a promotion may have started from it.
  if (is_retired && term_in(held->system) < own_.term) return EntryPlan();
  if (const auto origin =
          is_retired ? Uuid::parse(value_of(held->system, keys::kOrigin)) : std::nullopt) {
    RetiredCheckpoint checkpoint{entry.bucket,
                                 entry.key,
                                 entry.id,
                                 batch_at(*origin, *held).value_or(BatchId{}),
                                 batch_at(*origin, *successor).value_or(kNoBatch),
                                 *origin,
                                 time_in(entry.system, keys::kReplacedAt)};
    if (past_.needs(checkpoint) || (checkpoint.replaced_at && store_.history_of(entry.bucket))) {
      checkpoints_.add({std::move(checkpoint)});
      return EntryPlan();
    }
  }
  plan = {later_edits(entry, *held),
          !is_stale && must_pass_on(*held, is_retired, store_.peers(), entry.bucket)};
  const RemoveVersion removal{
      .bucket = entry.bucket,
      .key = entry.key,
      .id = entry.id,
      .tell_peers = plan.is_passed_on,
      // A hold or a longer retention that was set here, unknown to the sender, still stands.
      .bypass_governance = !edits::any_later(edits::times_in(held->system), entry.system),
      .retires_checkpoint = is_retired,
      .removed_at = time_in(entry.system, keys::kRemovedAt),
      .term = term_in(entry.system, keys::kRemovedInTerm)};
  // The lock that counts is the one after the sender's edits.
  std::vector<ObjectVersion> edited(history.begin(), held + 1);
  edits::merge(edited.back(), entry.user, entry.system);
  const Timestamp now = site_.clock.now();
  // A removal from before the present term destroys nothing, so keep the version in a shadow.
  const auto kept_for = is_stale ? now.time_since_epoch() : store_.history_of(entry.bucket);
  for (Operation& operation : XLFS_TRY(remove_but_keep(store_, removal, edited, kept_for, now))) {
    plan.operations.push_back(std::move(operation));
  }
  return plan;
}

Result<EntryPlan> OfferPlanner::plan(Entry& entry, Answer& answer) {
  XLFS_TRY(check_entry(entry));
  const auto read = histories_.of({entry.bucket, entry.key});
  // Only the sender's current version can take the place of a history that is lost here.
  EntryPlan plan{.replaces_damage = read.is(ErrorCode::kCorrupt) && entry.is_current};
  const auto strand = [&] {
    entry.key.insert(0, keys::kStrandedPrefix);
    set_term(entry.system, keys::kStrandedBy, own_.term);
    return this->plan(entry, answer);
  };
  if (read.is(ErrorCode::kCorrupt) && judge_ && is_bound_by_term(entry) &&
      entry.kind != Entry::Kind::kRemoval && !judge_->had_arrived(entry)) {
    return strand();
  }
  if (!read && !plan.replaces_damage) return read.error();
  const std::span<const ObjectVersion> history = read ? **read : std::span<const ObjectVersion>();
  if (entry.kind == Entry::Kind::kRemoval) return plan_removal(entry, history);

  const bool is_directory = entry.key.ends_with('/');
  const auto held = std::ranges::find(history, entry.id, &ObjectVersion::id);
  if (held != history.end() && entry.is_current && marks::is_hidden(*held) &&
      !own_.opener.is_nil() && !judge_ && term_in(held->system, keys::kRemovedInTerm) < own_.term) {
    // The new term puts back what was removed here before it.
    plan.operations.emplace_back(RemoveVersion{.bucket = entry.bucket,
                                               .key = entry.key,
                                               .id = entry.id,
                                               .tell_peers = false,
                                               .only_if_hidden = true});
  } else if (held != history.end() && !is_directory &&
             (!entry.id.is_nil() || held->stamp >= entry.stamp)) {
    return EntryPlan{later_edits(entry, *held)};
  }

  if (judge_ && read && is_bound_by_term(entry)) {
    plan.is_passed_on = true;
    const Answer::Kind ruling = XLFS_TRY(judge_->judge(entry, history, plan.operations));
    if (is_directory) return plan;
    plan.is_passed_on = false;
    const auto is_newer = [&](const ObjectVersion& one) {
      return !marks::is_hidden(one) && one.stamp > entry.stamp;
    };
    // A sender asks for verdicts first, and sends stranded versions under their shadow keys. But a
    // resync offers every version, so such a version can still arrive here.
    if (ruling == Answer::Kind::kStranded || std::ranges::none_of(history, is_newer)) {
      return strand();
    }
  }
  // Only the opener knows whether an older state of a directory was ever part of its term.
  if (is_directory && is_bound_by_term(entry) && is_opener_third_site_) return EntryPlan();
  if (is_bound_by_term(entry)) {
    set_term(entry.system, keys::kJoinedIn, own_.term);
    XLFS_TRY(detach_lacking(store_, entry, history));
  }
  if (entry.kind == Entry::Kind::kDeleteMarker) {
    if (site_.deletion_check) XLFS_TRY(site_.deletion_check(entry.bucket, entry.key, std::nullopt));
    plan.operations.emplace_back(DeleteKey{entry.bucket, entry.key, entry.stamp, entry.system,
                                           Replica{entry.id, entry.stamp}});
    return plan;
  }
  return plan_version(entry, answer, std::move(plan));
}

Result<EntryPlan> OfferPlanner::plan_version(Entry& entry, Answer& answer, EntryPlan plan) {
  const bool encrypts = entry.system.contains(wire::kEncryptedKey) ||
                        (XLFS_TRY(store_.bucket(entry.bucket)).encrypts &&
                         !entry.key.starts_with(keys::kRecordPrefix));
  if (entry.patch && !find_bases(entry, encrypts)) {
    answer.kind = Answer::Kind::kBaseMissing;
    return EntryPlan();
  }
  find_parts(entry);
  PutVersion put{entry.bucket, entry.key, entry.stamp};
  for (size_t i = 0; i < entry.parts.size(); ++i) {
    const PartInfo& info = entry.parts[i].info;
    if (auto& bytes = entry.parts[i].bytes; bytes && !info.id.is_nil()) {
      known_[info.id] = store_.hold(std::move(*bytes), info.id);
    }
    const auto found = known_.find(info.id);
    if (info.id.is_nil()) {
      put.parts.push_back(store_.zeros(info.size_bytes));
    } else if (found != known_.end() && found->second->size_bytes() == info.size_bytes) {
      put.parts.push_back(found->second);
    } else {
      answer.missing.push_back(i);
    }
    put.part_numbers.push_back(info.number);
  }
  if (!answer.missing.empty()) {
    uint64_t missing_bytes = 0;
    for (const size_t index : answer.missing) missing_bytes += entry.parts[index].info.size_bytes;
    Result<void> room;
    if (missing_bytes > kLeastCheckedBytes)
      room = store_.check_room(missing_bytes, answer.missing.size());
    if (room.is(ErrorCode::kNoSpace)) {
      // The parts that have arrived would only take room from other versions.
      for (const wire::PartEntry& part : entry.parts) waiting_.remove(part.info.id);
      answer = {Answer::Kind::kNoRoom, room.error().message};
      return EntryPlan();
    }
    answer.kind = Answer::Kind::kPartsMissing;
    // The missing parts will ask to be laid out like the first one that was found.
    const auto first =
        std::ranges::find_if(put.parts, [](const PartPtr& part) { return !part->id().is_nil(); });
    if (first != put.parts.end()) XLFS_TRY(waiting_.add(*first));
    return EntryPlan();
  }
  put.encrypt = entry.system.erase(std::string(wire::kEncryptedKey)) > 0;
  put.user = std::move(entry.user);
  put.system = std::move(entry.system);
  put.replica = {entry.id, entry.stamp};
  put.content = entry.content;
  put.patch = entry.patch;
  plan.adds_checkpoint = put.system.contains(keys::kCheckpoint);
  ObjectVersion added{.content = entry.content};
  for (const wire::PartEntry& part : entry.parts)
    added.size_bytes += added.parts.emplace_back(part.info).size_bytes;
  if (entry.patch || added.size_bytes > kMaxInlineBytes)
    planned_[{{entry.bucket, entry.key}, content_of(added)}] = encrypts;
  plan.operations.emplace_back(std::move(put));
  return plan;
}

}  // namespace xlfs
