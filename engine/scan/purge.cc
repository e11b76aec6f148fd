#include "engine/scan/purge.h"

#include "engine/api/metadata_keys.h"
#include "engine/meta/object_lock.h"
#include "engine/meta/replication_marks.h"
#include "engine/past/shadows.h"
#include "engine/past/snapshot_holds.h"
#include "engine/past/thinning.h"
#include "engine/past/timeline.h"

namespace xlfs {
namespace {

constexpr size_t kRemovalsPerBatch = 1000;

PurgeRule replaced_before(Timestamp cutoff) {
  return {
      [cutoff](std::string_view, const ObjectVersion&, Timestamp replaced_at, uint64_t) {
        return replaced_at <= cutoff;
      },
      [cutoff](std::string_view, const ObjectVersion& marker) { return marker.stamp <= cutoff; }};
}

PurgeRule copies_for_snapshots() {
  return {[](std::string_view, const ObjectVersion& version, Timestamp, uint64_t) {
            return version.system.contains(keys::kHeldBy);
          },
          [](std::string_view, const ObjectVersion&) { return false; }};
}

Result<void> forget_marker_states(LocalStore& store, std::string_view bucket, std::string_view key,
                                  std::span<const ObjectVersion> entries, Timestamp cutoff) {
  if (!key.ends_with('/') || entries.empty() || marks::is_hidden(entries.front())) return {};
  return store.forget_marker_states(bucket, key, cutoff);
}

// Gathers removals into batches.
class Purger {
 public:
  Purger(LocalStore& store, const Clock& clock, std::string_view bucket, PurgeRule rule,
         PurgeOptions options = {})
      : store_(store),
        options_(std::move(options)),
        bucket_(bucket),
        peers_(store.peers()),
        now_(clock.now()),
        rule_(std::move(rule)) {}

  Result<void> add(std::string_view key, std::span<const ObjectVersion> entries) {
    std::vector<const ObjectVersion*> versions;
    for (const ObjectVersion& entry : entries) {
      if (!marks::is_hidden(entry)) versions.push_back(&entry);
    }
    if (versions.empty()) return {};
    const auto& is_disputed = store_.dispute_check();
    // The dispute check runs only when its answer matters, since it reads more keys.
    std::optional<bool> disputed;
    const auto may_go = [&](const ObjectVersion& version) {
      // If the key cannot be read, the store will look for itself.
      const auto holders =
          holders_of_entry(store_, store_.snapshots(), bucket_, key, entries, version.id);
      if (holders && !holders->empty()) {
        ++counts_.in_snapshots;
        return false;
      }
      if (!disputed) disputed = is_disputed && is_disputed(bucket_, key, entries);
      return !*disputed && !is_owed(version) && check_unlocked(version.user, now_);
    };
    if (is_shadow(key)) {
      for (const ObjectVersion* version : versions) {
        const Timestamp until = time_in(version->system, keys::kKeptUntil).value_or(version->stamp);
        if (!rule_.takes_version(key, *version, until, 0) && !is_thinned(*version, now_)) continue;
        if (may_go(*version)) {
          remove(key, *version, false);
        } else {
          ++counts_.kept;
        }
      }
      return batch_.operations.size() < kRemovalsPerBatch ? Result<void>() : flush();
    }

    // A version stays until a newer one has reached the peers. Otherwise a peer would be left with
    // nothing, or with an older version.
    bool successor_delivered = !is_owed(*versions.front());
    bool leaves_older = false;
    uint64_t newer = 0;
    for (size_t i = 1; i < versions.size(); ++i) {
      const ObjectVersion& version = *versions[i];
      const bool is_old = rule_.takes_version(key, version, versions[i - 1]->stamp, newer);
      newer += version.system.contains(keys::kCheckpoint) ? 0 : 1;
      if (is_old && successor_delivered && may_go(version)) {
        remove(key, version, false);
      } else {
        counts_.kept += is_old ? 1 : 0;
        leaves_older = true;
        successor_delivered = successor_delivered || !is_owed(version);
      }
    }
    const ObjectVersion& current = *versions.front();
    if (current.delete_marker && !leaves_older && rule_.takes_marker(key, current)) {
      // A peer must hear of the older versions' removal first, or it would show one of them.
      const bool all_told = peers_.empty() || is_passive_ || entries.size() == 1;
      if (all_told && may_go(current)) {
        remove(key, current, true);
      } else {
        ++counts_.kept;
      }
    }
    return batch_.operations.size() < kRemovalsPerBatch ? Result<void>() : flush();
  }

  Result<void> flush() {
    if (batch_.operations.empty()) return {};
    batch_.note = rule_.note;
    if (is_passive_) batch_.writer = Writer::kInternal;
    const CommittedBatch committed = XLFS_TRY(store_.commit(std::exchange(batch_, {})));
    for (size_t i = 0; i < committed.changes.size(); ++i) {
      const Change& change = committed.changes[i];
      if (change.kind != Change::Kind::kVersionRemoved) continue;
      ++(removes_marker_[i] ? counts_.delete_markers : counts_.versions);
      counts_.bytes += change.size_bytes;
    }
    removes_marker_.clear();
    return {};
  }

  const PurgeCounts& counts() const { return counts_; }

 private:
  bool is_owed(const ObjectVersion& version) const {
    return marks::is_owed(version, peers_, bucket_);
  }

  void remove(std::string_view key, const ObjectVersion& version, bool only_if_alone) {
    if (options_.dry_run) {
      ++(version.delete_marker ? counts_.delete_markers : counts_.versions);
      counts_.bytes += version.size_bytes;
      return options_.dry_run(concat(bucket_, '/', real_key_of(key)), version);
    }
    RemoveVersion removal{bucket_, std::string(key), version.id,
                          !is_passive_ && !key.starts_with(keys::kKeptPrefix)};
    removal.retires_checkpoint = version.system.contains(keys::kThinAt);
    // The key may have changed since it was read.
    removal.only_if = [stamp = version.stamp, only_if_alone,
                       shadowed = is_shadow(key)](const RemoveVersion::Situation& now) {
      return now.stamp == stamp && !now.is_locked &&
             (shadowed || (only_if_alone ? now.is_alone : !now.is_current));
    };
    batch_.operations.emplace_back(std::move(removal));
    removes_marker_.push_back(version.delete_marker);
  }

  LocalStore& store_;
  const PurgeOptions options_;
  const std::string bucket_;
  const std::vector<Uuid> peers_;
  const Timestamp now_;
  const PurgeRule rule_;
  const bool is_passive_ = store_.check_write({}).is(ErrorCode::kReadOnly);
  Batch batch_;
  std::vector<bool> removes_marker_;
  PurgeCounts counts_;
};

}  // namespace

Result<PurgeCounts> purge_key(LocalStore& store, const Clock& clock, std::string_view bucket,
                              std::string_view key, std::span<const ObjectVersion> entries,
                              PurgeRule rule) {
  Purger purger(store, clock, bucket, std::move(rule));
  XLFS_TRY(purger.add(key, entries));
  XLFS_TRY(purger.flush());
  return purger.counts();
}

Result<PurgeCounts> purge(LocalStore& store, const Clock& clock, const KeyScope& scope,
                          std::chrono::nanoseconds older_than, const PurgeOptions& options) {
  const auto& cancelled = options.cancelled;
  const Timestamp cutoff = clock.now() - older_than;
  Purger purger(store, clock, scope.bucket, replaced_before(cutoff), options);
  Result<void> result;
  std::vector<std::string> patched;
  const auto visit = [&](std::string_view key, std::span<const ObjectVersion> entries) {
    if (cancelled && cancelled()) result = Error(ErrorCode::kUnavailable, "the purge was stopped");
    if (result && !options.dry_run)
      result = forget_marker_states(store, scope.bucket, key, entries, cutoff);
    if (result) result = purger.add(key, entries);
    if (!options.dry_run && std::ranges::any_of(entries, [](const ObjectVersion& entry) {
          return entry.patch.has_value();
        }))
      patched.emplace_back(key);
    return result.ok();
  };
  std::vector<std::string> keys{scope.key};
  // Add the key's shadows, unless the scope is the whole bucket, whose walk includes them.
  for (size_t i = 0; i < kShadowPrefixes.size() && !scope.key.empty(); ++i)
    keys.push_back(concat(kShadowPrefixes[i], scope.key));
  for (const std::string& key : keys) {
    if (scope.is_prefix) {
      XLFS_TRY(store.walk(scope.bucket, key, "", visit));
    } else {
      visit(key, XLFS_TRY(store.entries(scope.bucket, key)));
    }
    XLFS_TRY(result);
  }
  XLFS_TRY(purger.flush());
  // A patch keeps the removed versions that it builds on. If there is no room to fold it now, that
  // happens later in the background.
  for (const std::string& key : patched) {
    if (!cancelled || !cancelled()) std::ignore = store.fold_oldest(scope.bucket, key);
  }
  return purger.counts();
}

void ExpiryVisitor::visit(std::string_view bucket, std::string_view key,
                          std::span<const ObjectVersion> versions) {
  const auto history = store_.history_of(bucket);
  // A passive site keeps what the active one keeps, and expires only what it has kept beyond that.
  if (!key.starts_with(keys::kKeptPrefix) &&
      (!history || !store_.check_write({.bucket = bucket, .key = key})))
    return;
  const Timestamp cutoff = clock_.now() - history.value_or(0ns);
  const Result<void> forgotten =
      history ? forget_marker_states(store_, bucket, key, versions, cutoff) : Result<void>();
  const Result<PurgeCounts> purged =
      forgotten ? purge_key(store_, clock_, bucket, key, versions,
                            history ? replaced_before(cutoff) : copies_for_snapshots())
                : forgotten.error();
  if (!purged) {
    logger_.debug("cannot expire versions of ", bucket, "/", key, ": ", purged.error().message);
  }
}

void ExpiryVisitor::end_cycle() {
  // The timeline is of all buckets, so only a history of all buckets ends it.
  const auto history = store_.history_of("");
  if (!history) return;
  if (const auto forgotten = forget_timelines_before(store_, clock_.now() - *history); !forgotten) {
    logger_.debug("cannot expire the timeline: ", forgotten.error().message);
  }
}

}  // namespace xlfs
