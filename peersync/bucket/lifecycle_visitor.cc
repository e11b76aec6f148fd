#include "peersync/bucket/lifecycle_visitor.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/meta/object_lock.h"
#include "engine/meta/replication_marks.h"
#include "engine/scan/purge.h"
#include "peersync/bucket/event.h"

namespace xlfs {
namespace {

// A replaced checkpoint is spared this long. A peer's cut needs it, and it then goes by itself.
constexpr auto kCheckpointGrace = std::chrono::days(1);

std::string lifecycle_note() {
  return Cause{.user_agent = "xlfs lifecycle"}.to_note();
}

}  // namespace

void LifecycleVisitor::attach(Fence& fence, UploadAborter abort_uploads) {
  const std::lock_guard lock(mutex_);
  fence_ = &fence;
  abort_uploads_ = std::move(abort_uploads);
}

void LifecycleVisitor::detach() {
  const std::lock_guard lock(mutex_);
  fence_ = nullptr;
  abort_uploads_ = {};
}

void LifecycleVisitor::begin_cycle(bool /*resumed*/) {
  const std::lock_guard lock(mutex_);
  if (!abort_uploads_) return;
  const Timestamp now = clock_.now();
  for (const auto& bucket : rules_.all()) {
    const Lifecycle& lifecycle = bucket.second->lifecycle;
    if (lifecycle.rules.empty() || !store_.check_write({.bucket = bucket.first})) continue;
    abort_uploads_(bucket.first, [&](std::string_view key, Timestamp begun_at) {
      return lifecycle.expires_upload(key, begun_at, now);
    });
  }
}

void LifecycleVisitor::visit(std::string_view bucket, std::string_view key,
                             std::span<const ObjectVersion> versions) {
  const RuleCache::Rules rules = rules_.of(bucket);
  if (!rules || rules->lifecycle.rules.empty()) return;
  std::unique_lock lock(mutex_);
  Fence* const fence = fence_;
  lock.unlock();
  const auto current = std::ranges::find_if(
      versions, [](const auto& version) { return !marks::is_hidden(version); });
  if (fence == nullptr || current == versions.end() ||
      !store_.check_write({.bucket = bucket, .key = key})) {
    return;
  }
  Result<void> result = expire_past(rules->lifecycle, bucket, key, versions);
  if (result) {
    result = expire_current(rules, *fence, {std::string(bucket), std::string(key)}, *current);
  }
  if (!result && !result.is(ErrorCode::kPreconditionFailed)) {
    logger_.debug("cannot expire ", bucket, '/', key, ": ", result.error().message);
  }
}

// The scanner reads ahead, and a version's tags may have changed since. So what looks due is read
// again before it goes.
Result<void> LifecycleVisitor::expire_past(const Lifecycle& lifecycle, std::string_view bucket,
                                           std::string_view key,
                                           std::span<const ObjectVersion> versions) {
  if (versions.size() == 1 && !versions.front().delete_marker) return {};
  const Timestamp now = clock_.now();
  const auto takes_version = [&](std::string_view name, const ObjectVersion& version,
                                 Timestamp replaced_at, uint64_t newer) {
    const bool is_pinned =
        version.system.contains(keys::kCheckpoint) && replaced_at > now - kCheckpointGrace;
    return !is_pinned && lifecycle.expires_noncurrent(name, version, replaced_at, newer, now);
  };
  const auto takes_marker = [&](std::string_view name, const ObjectVersion& marker) {
    return lifecycle.expires_marker(name, marker, now);
  };
  XLFS_TRY(purge_key(store_, clock_, bucket, key, XLFS_TRY(store_.entries(bucket, key)),
                     {takes_version, takes_marker, lifecycle_note()}));
  return {};
}

Result<void> LifecycleVisitor::expire_current(const RuleCache::Rules& rules, Fence& fence,
                                              const KeyScope& object,
                                              const ObjectVersion& current) {
  const auto is_due = [&, peers = store_.peers()](const ObjectVersion& version) {
    const Timestamp now = clock_.now();
    const std::optional<Expiry> expiry = rules->lifecycle.expiry_of(object.key, version);
    return expiry && expiry->at <= now && check_unlocked(version.user, now) &&
           !marks::is_owed(version, peers, object.bucket);
  };
  if (!is_due(current)) return {};

  const auto lease = XLFS_TRY(fence.lease({object}));
  DeleteKey erase{object.bucket, object.key, clock_.now()};
  erase.precondition = [&](const ObjectVersion* now) -> Result<void> {
    if (now != nullptr && now->id == current.id && now->stamp == current.stamp && is_due(*now) &&
        rules_.of(object.bucket) == rules) {
      return {};
    }
    return Error(ErrorCode::kPreconditionFailed, "it has changed");
  };
  Batch batch{.operations = {std::move(erase)}};
  batch.note = lifecycle_note();
  XLFS_TRY(store_.commit(std::move(batch)));
  return {};
}

}  // namespace xlfs
