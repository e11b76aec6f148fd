#include "peersync/iam/registry.h"

#include "peersync/iam/stored_records.h"

namespace xlfs::iam {
namespace {

constexpr std::chrono::nanoseconds kTick(1);
// Marks the fields that a draft changed, until they are given their sequence.
constexpr uint64_t kUnsequenced = 0;

// The users that a group or a service account depends on.
std::vector<std::string> users_behind(Kind kind, const Record& record) {
  if (!record.exists()) return {};
  if (kind != Kind::kServiceAccount) return record.names(field::kMember);
  return {std::string(record.has(field::kOfRoot) ? "" : record.get(field::kMain))};
}

// Accepts the odd names that MinIO allows, but none that would lead out of the subject's folder.
Result<void> check_storable(const Subject& subject) {
  for (const std::string_view segment : split(subject.name, '/')) {
    if (segment.empty() || segment == "." || segment == "..") return check_name(subject);
  }
  return subject.name == kReplicatorAccount ? check_name(subject) : Result<void>();
}

}  // namespace

const Record& Roll::find(const Subject& subject) const {
  static const Record kNone;
  const auto found = records_.find(subject);
  return found == records_.end() ? kNone : found->second;
}

void Roll::for_each(Kind kind,
                    const std::function<void(const std::string&, const Record&)>& visit) const {
  for (auto at = records_.lower_bound({kind}); at != records_.end() && at->first.kind == kind;
       ++at) {
    if (at->second.exists()) visit(at->first.name, at->second);
  }
}

std::vector<std::string> Roll::dependents(Kind kind, const std::string& user) const {
  std::vector<std::string> names;
  for (auto at = by_user_.lower_bound({user, {kind}});
       at != by_user_.end() && at->first == user && at->second.kind == kind; ++at) {
    names.push_back(at->second.name);
  }
  return names;
}

std::shared_ptr<const Policy> Roll::policy(const std::string& name) const {
  static const auto kBuiltIn = [] {
    std::map<std::string, std::shared_ptr<const Policy>> compiled;
    for (const auto& [its_name, document] : built_in_policies())
      compiled[its_name] = compile_policy(document);
    return compiled;
  }();
  if (const auto& stored = find({Kind::kPolicy, name}).policy) return stored;
  const auto found = kBuiltIn.find(name);
  return found == kBuiltIn.end() ? nullptr : found->second;
}

std::vector<std::shared_ptr<const Policy>> Roll::policies_of(const std::string& user) const {
  std::vector<std::shared_ptr<const Policy>> policies;
  const auto add = [&](const Record& holder) {
    for (const std::string& name : holder.names(field::kAttached)) {
      if (auto found = policy(name)) policies.push_back(std::move(found));
    }
  };
  add(find({Kind::kUser, user}));
  for (const std::string& name : dependents(Kind::kGroup, user)) {
    if (const Record& group = find({Kind::kGroup, name}); !group.has(field::kDisabled)) add(group);
  }
  return policies;
}

Records Roll::changed_after(uint64_t after) const {
  Records changed;
  for (auto at = by_sequence_.lower_bound({after + 1, {}}); at != by_sequence_.end(); ++at) {
    changed.emplace(at->second, find(at->second));
  }
  return changed;
}

void Roll::put(const Subject& subject, Record record) {
  Record& kept = records_[subject];
  by_sequence_.erase({kept.sequence(), subject});
  for (const std::string& user : users_behind(subject.kind, kept)) by_user_.erase({user, subject});
  kept = std::move(record);
  kept.policy = compile_policy(
      kept.get(subject.kind == Kind::kPolicy ? field::kMain : field::kSessionPolicy));
  by_sequence_.emplace(kept.sequence(), subject);
  for (const std::string& user : users_behind(subject.kind, kept)) by_user_.emplace(user, subject);
}

void Roll::mark_damaged(const std::string& policy) {
  records_[{Kind::kPolicy, policy}].policy = compile_policy("unreadable");
}

const Record& Draft::find(const Subject& subject) const {
  const auto found = changed_.find(subject);
  return found == changed_.end() ? roll_.find(subject) : found->second;
}

void Draft::speak_for_minio(std::optional<Timestamp> at) {
  for_minio_ = true;
  fixed_stamp_ = at;
}

void Draft::offer(const Subject& subject, std::string_view name, Field offered) {
  const auto& fields = find(subject).fields;
  if (const auto old = fields.find(name); old != fields.end() && !offered.beats(old->second))
    return;
  offered.sequence = kUnsequenced;
  Record& record = changed_.try_emplace(subject, roll_.find(subject)).first->second;
  record.fields[std::string(name)] = std::move(offered);
}

void Draft::set(const Subject& subject, std::string_view name, std::string_view value) {
  const auto& fields = find(subject).fields;
  const auto old = fields.find(name);
  const bool is_known = old != fields.end();
  // MinIO repeats what it has, and a repetition must not outrank a change that is on its way.
  if (for_minio_ && (is_known || name != field::kMain) && find(subject).get(name) == value) return;
  const Timestamp causal = is_known ? std::max(now_, old->second.stamp + kTick) : now_;
  offer(subject, name, {std::string(value), fixed_stamp_.value_or(causal), for_minio_});
}

void Draft::remove(const Subject& subject) {
  set(subject, field::kMain, "");
}

void Draft::merge(const Subject& subject, const Record& theirs) {
  for (const auto& [name, its] : theirs.fields) offer(subject, name, its);
}

bool Draft::remove_orphans() {
  bool any = false;
  // The stamp comes from the old field, so every site makes the same tombstone for an orphan.
  const auto erase = [&](const Subject& subject, std::string_view name) {
    if (!find(subject).has(name)) return;
    const Timestamp stamp = find(subject).fields.find(name)->second.stamp + kTick;
    offer(subject, name, {"", stamp, for_minio_});
    any = true;
  };
  // The loop also visits the subjects that it adds, since those sort after what they depend on.
  for (const auto& [subject, record] : changed_) {
    for (const std::string& user : users_behind(subject.kind, record)) {
      if (!find({Kind::kUser, user}).was_removed()) continue;
      erase(subject,
            subject.kind == Kind::kGroup ? concat(field::kMember, user) : concat(field::kMain));
    }
    if (!record.was_removed()) continue;
    for (const auto& entry : record.values()) erase(subject, entry.first);
    if (subject.kind != Kind::kUser) continue;
    for (const std::string& group : roll_.dependents(Kind::kGroup, subject.name)) {
      erase({Kind::kGroup, group}, concat(field::kMember, subject.name));
    }
    for (const std::string& account : roll_.dependents(Kind::kServiceAccount, subject.name)) {
      const Subject owned{Kind::kServiceAccount, account};
      if (find(owned).get(field::kMain) == subject.name) erase(owned, field::kMain);
    }
  }
  return any;
}

Result<void> Registry::load() {
  const std::lock_guard change_lock(change_mutex_);
  StoredRecords stored = XLFS_TRY(load_records(store_, logger_, root_));
  const std::lock_guard lock(mutex_);
  for (auto& [subject, record] : stored.records) roll_.put(subject, std::move(record));
  for (const std::string& policy : stored.damaged_policies) roll_.mark_damaged(policy);
  return {};
}

uint64_t Registry::committed_sequence() const {
  const std::lock_guard change_lock(change_mutex_);
  return roll_.sequence();
}

Result<void> Registry::change(Writer writer, const std::function<Result<void>(Draft&)>& edit) {
  const std::lock_guard change_lock(change_mutex_);
  Draft draft(roll_, clock_.now());
  XLFS_TRY(edit(draft));
  // Removing orphans is this site's own change, even after a peer's, so the peers must be told.
  Batch batch{draft.remove_orphans() ? Writer::kClient : writer};
  if (draft.changed_.empty()) return {};
  const uint64_t sequence =
      std::max(roll_.sequence() + 1, static_cast<uint64_t>(unix_ns(draft.now())));
  for (auto& [subject, record] : draft.changed_) {
    XLFS_TRY(check_storable(subject));
    for (auto& entry : record.fields) {
      if (entry.second.sequence == kUnsequenced) entry.second.sequence = sequence;
    }
    store_record(store_, subject, roll_.find(subject), record, draft.now(), batch);
  }
  XLFS_TRY(store_.commit(std::move(batch)));
  const std::lock_guard lock(mutex_);
  for (auto& [subject, record] : draft.changed_) roll_.put(subject, std::move(record));
  return {};
}

}  // namespace xlfs::iam
