#include "engine/commit/usage_ledger.h"

#include "engine/api/metadata_keys.h"
#include "engine/drive/checked_file.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"
#include "engine/meta/key_name.h"
#include "engine/meta/version_view.h"
#include "engine/read/listing.h"

namespace xlfs {
namespace {

constexpr std::string_view kLedgerKind = "USED";

using Saved = std::pair<BatchId, UsageLedger::Sums>;

Result<Saved> read_newest(Drive& drive, const std::string& directory, BatchId first, BatchId last) {
  Result<Saved> newest = Error(ErrorCode::kNotFound, "no sums are saved");
  for (const DirectoryEntry& entry : XLFS_TRY(list_or_empty(drive, directory))) {
    const auto number = parse_integer<uint64_t>(entry.name);
    const BatchId batch{number.value_or(0)};
    if (!number || batch < first || batch > last || (newest && newest->first > batch)) continue;
    const auto bytes = read_file(drive, paths::join(directory, entry.name));
    auto sums = bytes ? UsageLedger::parse_file(*bytes) : bytes.error();
    if (sums) newest = Saved(batch, sums.take());
  }
  return newest;
}

}  // namespace

uint64_t used_bytes_of(std::string_view key, std::span<const StoredVersion> versions,
                       bool has_current) {
  if (key.starts_with(keys::kRecordPrefix)) return 0;
  uint64_t bytes = 0;
  for (const StoredVersion& version : versions) {
    if (!is_visible(version)) continue;
    // Counting each replaced checkpoint of a database in full would exhaust any quota.
    const bool is_passing =
        version.system.contains(keys::kCheckpoint) && version.system.contains(kContentKey);
    if (std::exchange(has_current, false) || !is_passing) bytes += plain_size_of(version);
  }
  return bytes;
}

UsageLedger::UsageLedger(DriveSet& drives, std::string directory, BatchId flushed, BatchId last)
    : drives_(drives), directory_(std::move(directory)) {
  const auto found = drives_.gather<Saved>(drives_.reachable(),
                                           [path = directory_, flushed, last](Drive& drive, int) {
                                             return read_newest(drive, path, flushed, last);
                                           });
  const Saved* newest = nullptr;
  for (const int position : found.succeeded) {
    if (newest == nullptr || found.values[position]->first >= newest->first)
      newest = &*found.values[position];
  }
  if (newest == nullptr) return;
  loaded_ = newest->first;
  for (const auto& [name, bytes] : newest->second) {
    if (name.find('/') == std::string::npos) {
      accounts_[name].bytes = static_cast<int64_t>(bytes);
    } else {
      patches_.set(name, bytes);
    }
  }
}

Result<UsageLedger::Sums> UsageLedger::parse_file(std::string_view bytes) {
  Decoder in(XLFS_TRY(unwrap_checked(kLedgerKind, bytes)));
  Sums sums;
  while (!in.at_end()) {
    std::string bucket = in.string();
    sums[std::move(bucket)] = in.number();
  }
  if (!in.ok()) return Error(ErrorCode::kCorrupt, "a file of bucket sizes is malformed");
  return sums;
}

void UsageLedger::add(const CommitRecord& record) {
  if (record.batch.id <= loaded_) return;
  const std::lock_guard lock(mutex_);
  patches_.add(record);
  for (const RemovedBucket& bucket : record.removed_buckets) accounts_.erase(bucket.name);
  for (const std::string& bucket : record.made_buckets) accounts_[bucket] = {};
  for (const auto& [bucket, bytes] : record.growth) {
    if (const auto found = accounts_.find(bucket); found != accounts_.end())
      found->second.bytes += bytes;
  }
  for (const auto& change : record.keys) {
    auto [bucket, key] = split_object_path(change->path);
    const auto found = accounts_.find(bucket);
    if (found == accounts_.end()) continue;
    auto& [bytes, count] = found->second;
    if (count && key > count->passed && count->changed.insert(std::move(key)).second) {
      bytes += static_cast<int64_t>(change->used_bytes_before);
    }
  }
}

void UsageLedger::expect(std::span<const std::string> buckets) {
  const std::lock_guard lock(mutex_);
  for (const std::string& bucket : buckets) accounts_.try_emplace(bucket, Account{0, Count()});
}

uint64_t UsageLedger::used_bytes(std::string_view bucket) const {
  const std::lock_guard lock(mutex_);
  const auto found = accounts_.find(bucket);
  return found == accounts_.end() ? 0 : std::max<int64_t>(found->second.bytes, 0);
}

bool UsageLedger::is_known(std::string_view bucket) const {
  const std::lock_guard lock(mutex_);
  const auto found = accounts_.find(bucket);
  return found != accounts_.end() && !found->second.count;
}

uint64_t UsageLedger::reserve(const std::string& bucket, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  const int64_t total = reserved_[bucket] += bytes;
  if (total == 0) reserved_.erase(bucket);
  return total;
}

Result<bool> UsageLedger::count(KeyReader& reader, const std::function<bool()>& cancelled) {
  std::map<std::string, std::string> due;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [bucket, account] : accounts_) {
      if (account.count) due.emplace(bucket, account.count->passed);
    }
  }
  bool ended = false;
  for (const auto& [bucket, passed] : due) {
    if (XLFS_TRY(count_bucket(reader, bucket, passed, cancelled))) ended = true;
  }
  return ended;
}

Result<bool> UsageLedger::count_bucket(KeyReader& reader, const std::string& bucket,
                                       const std::string& after,
                                       const std::function<bool()>& cancelled) {
  bool is_whole = true;
  KeyWalk walk(reader, bucket, "", after);
  XLFS_TRY(walk.run([&](const std::string& key, const XlMeta& meta) -> Result<bool> {
    const std::vector<StoredVersion> versions = XLFS_TRY(meta.versions());
    const std::lock_guard lock(mutex_);
    const auto found = accounts_.find(bucket);
    if (found == accounts_.end()) return is_whole = false;
    auto& [bytes, count] = found->second;
    if (!count) return is_whole = false;
    if (count->changed.erase(key) == 0) {
      bytes += static_cast<int64_t>(used_bytes_of(key, versions));
      patches_.set(object_path(bucket, key), unfolded_bytes_of(key, versions));
    }
    count->passed = key;
    return is_whole = !cancelled();
  }));
  const std::lock_guard lock(mutex_);
  const auto found = accounts_.find(bucket);
  if (is_whole && found != accounts_.end()) found->second.count.reset();
  return is_whole;
}

UsageLedger::Sums UsageLedger::sums() const {
  const std::lock_guard lock(mutex_);
  Sums sums = patches_.keys();
  for (const auto& [bucket, account] : accounts_) {
    if (!account.count) sums.emplace(bucket, std::max<int64_t>(account.bytes, 0));
  }
  return sums;
}

// Failures are ignored: such a drive is full or fails the next flush. At worst a count is redone.
void UsageLedger::save(const Sums& sums, BatchId last, DriveMask drives) {
  Encoder out;
  for (const auto& [bucket, bytes] : sums) out.bytes(bucket).number(bytes);
  const std::string path = concat(directory_, '/', static_cast<uint64_t>(last));
  const std::string bytes = wrap_checked(kLedgerKind, out.str());
  drives_.run(drives, [path, bytes](Drive& drive, int) -> Result<void> {
    if (const auto old = read_file(drive, path); old && *old == bytes) return {};
    return replace_file(drive, path, bytes, Flush::kNo);
  });
}

void UsageLedger::prune(BatchId last, DriveMask drives) {
  const std::string kept = concat(static_cast<uint64_t>(last));
  drives_.run(drives, [directory = directory_, kept](Drive& drive, int) -> Result<void> {
    for (const DirectoryEntry& entry : XLFS_TRY(list_or_empty(drive, directory))) {
      if (entry.name != kept) XLFS_TRY(drive.remove_file(paths::join(directory, entry.name)));
    }
    return {};
  });
}

}  // namespace xlfs
