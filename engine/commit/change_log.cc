#include "engine/commit/change_log.h"

#include <algorithm>
#include <set>

#include "engine/commit/commit_record.h"
#include "engine/drive/ballast.h"
#include "engine/drive/checked_file.h"
#include "engine/drive/file_operations.h"

namespace xlfs {
namespace {

constexpr std::string_view kKind = "CHNG";
constexpr size_t kFullFileBytes = 64 * kKiB;

uint64_t number_of(BatchId id) {
  return static_cast<uint64_t>(id);
}

Error forgotten(uint64_t after) {
  return Error(ErrorCode::kStale, "the changes after batch ", after, " are no longer kept");
}

}  // namespace

ChangeLog::ChangeLog(DriveSet& drives, std::string directory, BatchId flushed)
    : drives_(drives),
      directory_(std::move(directory)),
      recent_range_(number_of(flushed), number_of(flushed)) {
  const std::set<BatchRange> ranges = list_range_files(drives_, directory_);
  for (auto range = ranges.rbegin(); range != ranges.rend(); ++range) {
    const bool is_covered = !files_.empty() && files_.begin()->second <= range->first;
    if (range->second > number_of(flushed) || is_covered) {
      obsolete_.push_back(*range);
    } else {
      files_[range->second] = range->first;
    }
  }
}

void ChangeLog::add(const CommittedBatch& batch) {
  auto kept =
      batch.writer == Writer::kInternal ? nullptr : std::make_shared<const CommittedBatch>(batch);
  const std::lock_guard lock(mutex_);
  recent_range_.second = number_of(batch.id);
  if (kept) recent_.push_back(std::move(kept));
}

void ChangeLog::release(std::optional<BatchId> last) {
  const std::lock_guard lock(mutex_);
  released_ = last ? number_of(*last) : UINT64_MAX;
}

void ChangeLog::hold(std::string_view holder, std::optional<BatchId> after) {
  const std::lock_guard lock(mutex_);
  holds_[std::string(holder)] = after ? number_of(*after) : UINT64_MAX;
}

uint64_t ChangeLog::unneeded() const {
  uint64_t last = released_;
  for (const auto& [holder, after] : holds_) last = std::min(last, after);
  return last;
}

Result<std::vector<CommittedBatch>> ChangeLog::parse_file(std::string_view bytes) {
  Decoder in(XLFS_TRY(unwrap_checked(kKind, bytes)));
  std::vector<CommittedBatch> batches;
  while (!in.at_end()) batches.push_back(decode_batch(in));
  if (!in.ok()) return Error(ErrorCode::kCorrupt, "a file of the change log is malformed");
  return batches;
}

Result<std::vector<CommittedBatch>> ChangeLog::read_file_of(BatchRange range) {
  const auto read = [path = range_file_path(directory_, range)](
                        Drive& drive, int) -> Result<std::vector<CommittedBatch>> {
    return parse_file(XLFS_TRY(read_file(drive, path)));
  };
  for (const int position : drives_.reachable()) {
    auto found = drives_.gather<std::vector<CommittedBatch>>(DriveMask::only(position), read);
    if (found.values[position]) return std::move(*found.values[position]);
  }
  return forgotten(range.first);
}

Result<std::vector<CommittedBatch>> ChangeLog::read(BatchId after, size_t limit) {
  std::vector<CommittedBatch> batches;
  size_t changes = 0;
  const auto take = [&](CommittedBatch batch) {
    changes += std::max<size_t>(batch.changes.size(), 1);
    batches.push_back(std::move(batch));
    return changes < limit;
  };
  for (uint64_t cursor = number_of(after);;) {
    std::unique_lock lock(mutex_);
    if (cursor >= recent_range_.first) {
      auto next = std::partition_point(recent_.begin(), recent_.end(), [&](const auto& batch) {
        return number_of(batch->id) <= cursor;
      });
      while (next != recent_.end() && take(**next)) ++next;
      return batches;
    }
    const auto file = files_.upper_bound(cursor);
    if (file == files_.end() || file->second > cursor) return forgotten(cursor);
    const BatchRange range(file->second, file->first);
    lock.unlock();
    for (CommittedBatch& batch : XLFS_TRY(read_file_of(range))) {
      if (number_of(batch.id) > cursor && !take(std::move(batch))) return batches;
    }
    cursor = range.second;
  }
}

void ChangeLog::save(BatchId last, DriveMask drives) {
  std::unique_lock lock(mutex_);
  const uint64_t end = number_of(last);
  saved_.reset();
  if (unneeded() >= end) {
    while (!recent_.empty() && recent_.front()->id <= last) recent_.pop_front();
    recent_range_.first = std::max(recent_range_.first, end);
    growing_.reset();
    return;
  }
  const BatchRange range(recent_range_.first, end);
  if (range.first >= end || range == growing_) return;
  const auto batches = recent_;
  // A crash may have left a file of this name, which is now written anew.
  std::erase(obsolete_, range);
  lock.unlock();

  Encoder out;
  for (const auto& batch : batches) {
    if (batch->id <= last) encode_batch(*batch, out);
  }
  const auto bytes = std::make_shared<const std::string>(wrap_checked(kKind, out.str()));
  const Outcomes outcomes =
      drives_.run(drives, [bytes, path = range_file_path(directory_, range)](Drive& drive, int) {
        return using_ballast(drive, [&] { return replace_file(drive, path, *bytes, Flush::kNo); });
      });
  // A full drive must still be flushed and swept, which is what frees its space. The batches then
  // stay in memory, and if a restart loses them the peers are resynced.
  drives_.set_offline_unless_full(outcomes);
  if (outcomes.succeeded.empty()) return;
  lock.lock();
  saved_ = range;
  saved_is_full_ = bytes->size() >= kFullFileBytes;
}

void ChangeLog::prune(DriveMask drives) {
  std::unique_lock lock(mutex_);
  if (saved_) {
    if (growing_ && files_.erase(growing_->second) != 0) obsolete_.push_back(*growing_);
    files_[saved_->second] = saved_->first;
    growing_ = std::exchange(saved_, std::nullopt);
    if (saved_is_full_) {
      recent_range_.first = growing_->second;
      while (!recent_.empty() && number_of(recent_.front()->id) <= growing_->second)
        recent_.pop_front();
      growing_.reset();
    }
  }
  for (; !files_.empty() && files_.begin()->first <= unneeded(); files_.erase(files_.begin())) {
    obsolete_.emplace_back(files_.begin()->second, files_.begin()->first);
  }
  std::vector<std::string> paths;
  for (const BatchRange& range : std::exchange(obsolete_, {}))
    paths.push_back(range_file_path(directory_, range));
  lock.unlock();
  if (paths.empty()) return;
  drives_.run(drives, [paths](Drive& drive, int) { return remove_files(drive, paths); });
}

}  // namespace xlfs
