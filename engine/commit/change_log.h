#pragma once

#include <deque>
#include <map>

#include "engine/api/batch.h"
#include "engine/commit/range_files.h"

namespace xlfs {

// The batches that peers may still need, without their bytes. The newest are in memory, and the
// commit log brings those back after a crash. The rest are in immutable files on every drive, each
// named for the range of batch ids that it covers. Thread-safe.
class ChangeLog {
 public:
  // Files that reach past `flushed` may be torn, and are ignored.
  ChangeLog(DriveSet& drives, std::string directory, BatchId flushed);

  // Every batch must be added, in order.
  void add(const CommittedBatch& batch);
  // As LocalStore::changes, release_changes and hold_changes.
  Result<std::vector<CommittedBatch>> read(BatchId after, size_t limit);
  void release(std::optional<BatchId> last);
  void hold(std::string_view holder, std::optional<BatchId> after);

  // Writes the batches up to `last` to `drives`, unflushed. For one thread at a time.
  void save(BatchId last, DriveMask drives);
  // Call this once what save() wrote is flushed. Deletes the files that are no longer needed.
  void prune(DriveMask drives);

  static Result<std::vector<CommittedBatch>> parse_file(std::string_view bytes);

 private:
  // The last batch that nobody needs. Needs the mutex.
  uint64_t unneeded() const;
  Result<std::vector<CommittedBatch>> read_file_of(BatchRange range);

  DriveSet& drives_;
  const std::string directory_;

  std::mutex mutex_;
  // The range of each file, as a map from its end to its start.
  std::map<uint64_t, uint64_t> files_;
  std::vector<BatchRange> obsolete_;
  // The newest file, while it is small enough to be written again with more in it.
  std::optional<BatchRange> growing_;
  std::optional<BatchRange> saved_;
  bool saved_is_full_ = false;
  BatchRange recent_range_;
  std::deque<std::shared_ptr<const CommittedBatch>> recent_;
  uint64_t released_ = 0;
  std::map<std::string, uint64_t> holds_;
};

}  // namespace xlfs
