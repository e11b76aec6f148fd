#include "engine/commit/patch_ledger.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/meta/version_view.h"

namespace xlfs {

uint64_t unfolded_bytes_of(std::string_view key, std::span<const StoredVersion> versions) {
  const auto current = std::ranges::find_if(versions, is_visible);
  if (current == versions.end() || !is_patch(*current) || key.starts_with(keys::kRecordPrefix))
    return 0;
  uint64_t bytes = 0;
  std::set<std::pair<Timestamp, ContentId>> needed{{current->stamp, content_of(*current)}};
  for (auto entry = current; entry != versions.end(); ++entry) {
    if (!is_patch(*entry) || !entry->has_data() ||
        needed.erase({entry->stamp, content_of(*entry)}) == 0)
      continue;
    bytes += entry->size_bytes;
    for (const PatchEntry::Base& base : bases_of(*entry)) needed.emplace(base.stamp, base.content);
  }
  return bytes;
}

void PatchLedger::add(const CommitRecord& record) {
  const std::lock_guard lock(mutex_);
  for (const RemovedBucket& bucket : record.removed_buckets) {
    const std::string prefix = bucket.name + '/';
    for (auto key = keys_.lower_bound(prefix); key != keys_.end() && key->first.starts_with(prefix);
         key = keys_.erase(key)) {
      total_bytes_ -= key->second;
    }
  }
  for (const auto& key : record.keys) {
    set_locked(key->path, key->unfolded_bytes);
    if (key->has_layers) changed_.insert(key->path);
  }
}

void PatchLedger::set(const std::string& path, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  set_locked(path, bytes);
}

void PatchLedger::set_locked(const std::string& path, uint64_t bytes) {
  if (const auto old = keys_.extract(path)) total_bytes_ -= old.mapped();
  if (bytes == 0) return;
  total_bytes_ += keys_[path] = bytes;
  changed_.insert(path);
}

PatchLedger::Keys PatchLedger::keys() const {
  const std::lock_guard lock(mutex_);
  return keys_;
}

Unfolded PatchLedger::total() const {
  const std::lock_guard lock(mutex_);
  return {keys_.size(), total_bytes_};
}

std::set<std::string> PatchLedger::take_changed() {
  const std::lock_guard lock(mutex_);
  return std::exchange(changed_, {});
}

}  // namespace xlfs
