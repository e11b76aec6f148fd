#include "engine/read/bucket_table.h"

#include "engine/api/metadata_keys.h"
#include "engine/drive/drive_paths.h"

namespace xlfs {

std::shared_ptr<Bucket> Bucket::make(BucketMetadata metadata, Pins& pins) {
  auto bucket = std::make_shared<Bucket>(Bucket{std::move(metadata), Uuid::random()});
  bucket->pin = pins.pin(bucket->trash_path());
  return bucket;
}

std::string Bucket::trash_path() const {
  return paths::join(paths::kTrash, trash.str());
}

bool may_be_bucket(const DirectoryEntry& entry) {
  return entry.is_directory && !entry.name.starts_with('.') && entry.name != "lost+found";
}

BucketTable::BucketTable(Pins& pins, bool encrypts_all)
    : system_(Bucket::make({{std::string(keys::kSystemBucket)}}, pins)),
      encrypts_all_(encrypts_all) {}

Result<BucketPtr> BucketTable::find(std::string_view name) const {
  if (name == keys::kSystemBucket) return system_;
  const std::lock_guard lock(mutex_);
  const auto found = buckets_.find(name);
  if (found != buckets_.end()) return found->second;
  return Error(ErrorCode::kNoSuchBucket, "there is no bucket ", name);
}

std::vector<BucketPtr> BucketTable::all() const {
  const std::lock_guard lock(mutex_);
  std::vector<BucketPtr> all;
  all.reserve(buckets_.size());
  for (const auto& [name, bucket] : buckets_) all.push_back(bucket);
  return all;
}

void BucketTable::apply(const BucketChanges& changes) {
  const std::lock_guard lock(mutex_);
  for (const auto& [name, bucket] : changes) {
    if (bucket) {
      buckets_[name] = bucket;
    } else {
      buckets_.erase(name);
    }
  }
  if (!changes.empty()) ++generation_;
}

std::vector<Uuid> BucketTable::peers() const {
  const std::lock_guard lock(mutex_);
  return peers_;
}

void BucketTable::set_peers(std::vector<Uuid> peers) {
  const std::lock_guard lock(mutex_);
  peers_ = std::move(peers);
}

bool BucketTable::encrypts(const Bucket& bucket) const {
  return bucket.metadata.info.encrypts || (encrypts_all_ && &bucket != system_.get());
}

Snapshots BucketTable::snapshots() const {
  const std::lock_guard lock(mutex_);
  return snapshots_;
}

void BucketTable::set_snapshots(Snapshots snapshots) {
  const std::lock_guard lock(mutex_);
  snapshots_ = std::move(snapshots);
}

BucketInfo BucketTable::info_of(const Bucket& bucket) const {
  BucketInfo info = bucket.metadata.info;
  const std::lock_guard lock(mutex_);
  if (!peers_.empty() && &bucket != system_.get()) info.versioning = Versioning::kEnabled;
  info.encrypts = encrypts(bucket);
  return info;
}

}  // namespace xlfs
