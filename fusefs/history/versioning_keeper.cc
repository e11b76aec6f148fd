#include "fusefs/history/versioning_keeper.h"

namespace xlfs {
namespace {

constexpr auto kRetryDelay = 10s;

}  // namespace

Result<void> version_all_buckets(SiteStore& store, std::string_view only_bucket, Timestamp now) {
  Batch batch;
  for (BucketInfo& bucket : XLFS_TRY(store.buckets())) {
    if (bucket.versioning == Versioning::kEnabled) continue;
    if (!only_bucket.empty() && bucket.name != only_bucket) continue;
    batch.operations.emplace_back(enable_versioning(std::move(bucket.name), now));
  }
  if (!batch.operations.empty()) XLFS_TRY(store.commit(std::move(batch)));
  return {};
}

VersioningKeeper::VersioningKeeper(SiteStore& store, std::string only_bucket, const Clock& clock,
                                   const Logger& logger)
    : store_(store), only_bucket_(std::move(only_bucket)), clock_(clock), logger_(logger) {
  store_.add_listener(*this);
  const bool failed = !enable_or_warn();
  thread_ = std::jthread([this, failed](const std::stop_token& stop) { watch(stop, failed); });
}

VersioningKeeper::~VersioningKeeper() {
  store_.remove_listener(*this);
}

void VersioningKeeper::on_commit(const CommittedBatch& batch) {
  for (const Change& change : batch.changes) {
    if (change.kind != Change::Kind::kBucketMade &&
        change.kind != Change::Kind::kBucketSettingChanged) {
      continue;
    }
    const std::lock_guard lock(mutex_);
    buckets_changed_ = true;
    wake_.notify_one();
  }
}

void VersioningKeeper::watch(const std::stop_token& stop, bool failed) {
  for (;; failed = !enable_or_warn()) {
    std::unique_lock lock(mutex_);
    const auto changed = [this] { return buckets_changed_; };
    failed ? wake_.wait_for(lock, stop, kRetryDelay, changed) : wake_.wait(lock, stop, changed);
    if (stop.stop_requested()) return;
    buckets_changed_ = false;
  }
}

bool VersioningKeeper::enable_or_warn() {
  const Result<void> enabled = version_all_buckets(store_, only_bucket_, clock_.now());
  if (!enabled) logger_.warn("cannot switch versioning on yet: ", enabled.error().message);
  return enabled.ok();
}

}  // namespace xlfs
