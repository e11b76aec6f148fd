#include "engine/scan/purge.h"

#include <algorithm>

#include "engine/base/text.h"
#include "engine/base/time_format.h"
#include "engine/meta/replication_marks.h"

namespace xlfs {
namespace {

constexpr size_t kRemovalsPerBatch = 1000;

bool is_locked(const ObjectVersion& version, Timestamp now) {
  return std::any_of(version.user.begin(), version.user.end(), [&](const auto& field) {
    const std::string name = to_lower(field.first);
    if (name == "x-amz-object-lock-legal-hold") return to_lower(field.second) == "on";
    return name == "x-amz-object-lock-retain-until-date" && !field.second.empty() &&
           parse_rfc3339(field.second).value_or(Timestamp::max()) > now;
  });
}

// Gathers removals into batches.
class Purger {
 public:
  Purger(LocalStore& store, const Clock& clock, std::string_view bucket,
         std::chrono::nanoseconds older_than)
      : store_(store),
        bucket_(bucket),
        peers_(store.peers()),
        now_(clock.now()),
        cutoff_(now_ - older_than) {}

  Result<void> add(std::string_view key, std::span<const ObjectVersion> entries) {
    std::vector<const ObjectVersion*> versions;
    for (const ObjectVersion& entry : entries) {
      if (!marks::is_hidden(entry)) versions.push_back(&entry);
    }
    if (versions.empty()) return {};
    if (key.ends_with('/')) XLFS_TRY(store_.forget_marker_states(bucket_, key, cutoff_));

    // A peer that has not got the successor yet would be left with nothing, or with an older one.
    bool successor_delivered = !is_owed(*versions.front());
    bool leaves_older = false;
    for (size_t i = 1; i < versions.size(); ++i) {
      const ObjectVersion& version = *versions[i];
      const bool is_old = versions[i - 1]->stamp <= cutoff_;
      if (is_old && successor_delivered && !is_owed(version) && !is_locked(version, now_)) {
        remove(key, version, false);
      } else {
        counts_.kept += is_old ? 1 : 0;
        leaves_older = true;
        successor_delivered = successor_delivered || !is_owed(version);
      }
    }
    const ObjectVersion& current = *versions.front();
    if (current.delete_marker && current.stamp <= cutoff_ && !leaves_older) {
      // A peer must hear of the older versions' removal first, or it would show one of them.
      const bool all_told = peers_.empty() || entries.size() == 1;
      if (all_told && !is_owed(current)) {
        remove(key, current, true);
      } else {
        ++counts_.kept;
      }
    }
    return batch_.operations.size() < kRemovalsPerBatch ? Result<void>() : flush();
  }

  Result<void> flush() {
    if (batch_.operations.empty()) return {};
    const auto committed = store_.commit(std::exchange(batch_, {}));
    if (!committed) return committed.error();
    for (size_t i = 0; i < committed->changes.size(); ++i) {
      const Change& change = committed->changes[i];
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
    RemoveVersion removal{bucket_, std::string(key), version.id};
    // The key may have changed since it was read.
    removal.only_if = [stamp = version.stamp, only_if_alone](const RemoveVersion::Situation& now) {
      return now.stamp == stamp && (only_if_alone ? now.is_alone : !now.is_current);
    };
    batch_.operations.emplace_back(std::move(removal));
    removes_marker_.push_back(version.delete_marker);
  }

  LocalStore& store_;
  const std::string bucket_;
  const std::vector<Uuid> peers_;
  const Timestamp now_;
  const Timestamp cutoff_;
  Batch batch_;
  std::vector<bool> removes_marker_;
  PurgeCounts counts_;
};

}  // namespace

Result<PurgeCounts> purge(LocalStore& store, const Clock& clock, const KeyScope& scope,
                          std::chrono::nanoseconds older_than,
                          const std::function<bool()>& cancelled) {
  Purger purger(store, clock, scope.bucket, older_than);
  Result<void> result;
  const auto visit = [&](std::string_view key, std::span<const ObjectVersion> entries) {
    result = cancelled && cancelled() ? Error{ErrorCode::kUnavailable, "the purge was stopped"}
                                      : purger.add(key, entries);
    return result.ok();
  };
  if (scope.is_prefix) {
    XLFS_TRY(store.walk(scope.bucket, scope.key, "", visit));
  } else {
    visit(scope.key, XLFS_TRY(store.entries(scope.bucket, scope.key)));
  }
  XLFS_TRY(result);
  XLFS_TRY(purger.flush());
  return purger.counts();
}

void ExpiryVisitor::visit(std::string_view bucket, std::string_view key,
                          std::span<const ObjectVersion> versions) {
  Purger purger(store_, clock_, bucket, history_);
  Result<void> result = purger.add(key, versions);
  if (result) result = purger.flush();
  if (!result)
    logger_.debug(
        concat("cannot expire versions of ", bucket, "/", key, ": ", result.error().message));
}

}  // namespace xlfs
