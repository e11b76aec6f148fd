#include "peersync/admin/heal_job.h"

#include "engine/meta/bucket_metadata.h"
#include "engine/meta/replication_marks.h"

namespace xlfs {
namespace {

constexpr size_t kMaxWaitingItems = 5000;
constexpr auto kPatienceWithClient = 1min;
constexpr auto kWaitForEnd = 500ms;

// A key that sorts just before all that start with `prefix`.
std::string key_before(std::string prefix) {
  if (prefix.empty()) return prefix;
  --prefix.back();
  return prefix + '\xff';
}

}  // namespace

HealJob::HealJob(LocalStore& store, HealScope scope)
    : store_(store), scope_(std::move(scope)), thread_([this](const std::stop_token& stop) {
        stop_ = stop;
        options_ = {scope_.is_deep, [stop] { return stop.stop_requested(); }};
        Result<void> outcome = run();
        const std::lock_guard lock(mutex_);
        news_.outcome = std::move(outcome);
        changed_.notify_all();
      }) {}

bool HealJob::has_ended() {
  const std::lock_guard lock(mutex_);
  return news_.outcome.has_value();
}

HealJob::News HealJob::take_news() {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, kWaitForEnd,
                    [this] { return news_.outcome || news_.items.size() >= kMaxWaitingItems; });
  changed_.notify_all();
  return {std::exchange(news_.items, {}), news_.outcome};
}

Result<void> HealJob::run() {
  if (!scope_.bucket.empty()) return heal_bucket(scope_.bucket);
  // Only a heal of the whole store takes an empty drive in.
  const std::vector<DriveStatus> drives = store_.status().drives;
  if (std::ranges::count(drives, DriveStatus::State::kUnformatted, &DriveStatus::state) > 0)
    XLFS_TRY(store_.heal({.cancelled = options_.cancelled}, {}));
  XLFS_TRY(heal_tree(std::string(keys::kSystemBucket)));
  for (const BucketInfo& bucket : XLFS_TRY(store_.buckets())) {
    if (Result<void> healed = heal_bucket(bucket.name); !healed.is(ErrorCode::kNoSuchBucket))
      XLFS_TRY(healed);
  }
  return {};
}

Result<void> HealJob::heal_bucket(const std::string& bucket) {
  const HealReport report =
      XLFS_TRY(store_.heal_key(keys::kSystemBucket, BucketMetadata::key_for(bucket), options_));
  XLFS_TRY(add({.bucket = bucket,
                .loss = report.lost.empty() ? "" : report.lost.front().reason,
                .mended_drives = report.mended_drives}));
  if (scope_.is_recursive) return heal_tree(bucket);
  return scope_.key.empty() ? Result<void>() : heal_key(bucket, scope_.key);
}

Result<void> HealJob::heal_tree(const std::string& bucket) {
  Result<void> healed;
  XLFS_TRY(store_.walk_all(bucket, key_before(scope_.key), [&](std::string_view key, auto) {
    if (!key.starts_with(scope_.key)) return key < scope_.key;
    healed = heal_key(bucket, std::string(key));
    return healed.ok();
  }));
  return healed;
}

Result<void> HealJob::heal_key(const std::string& bucket, const std::string& key) {
  const HealReport report = XLFS_TRY(store_.heal_key(bucket, key, options_));
  for (const LostVersion& lost : report.lost)
    XLFS_TRY(add({0, bucket, key, lost.version, 0, lost.reason}));
  // The site's own records are no objects to a client, so only their loss is shown.
  if (bucket == keys::kSystemBucket || key.starts_with(keys::kRecordPrefix)) return {};
  const auto entries = store_.entries(bucket, key);
  if (!entries) return report.lost.empty() ? Result<void>(entries.error()) : Result<void>();
  for (const ObjectVersion& version : *entries) {
    if (marks::is_hidden(version) ||
        std::ranges::count(report.lost, version.id, &LostVersion::version) > 0)
      continue;
    XLFS_TRY(add({0, bucket, key, version.id, version.size_bytes, "", report.mended_drives}));
  }
  return {};
}

Result<void> HealJob::add(HealedItem item) {
  std::unique_lock lock(mutex_);
  const auto has_room = [this] { return news_.items.size() < kMaxWaitingItems; };
  if (!has_room()) changed_.notify_all();
  if (!changed_.wait_for(lock, stop_, kPatienceWithClient, has_room) || stop_.stop_requested())
    return Error(ErrorCode::kUnavailable, "the heal was stopped, or nobody asked for its results");
  item.number = ++count_;
  news_.items.push_back(std::move(item));
  return {};
}

}  // namespace xlfs
