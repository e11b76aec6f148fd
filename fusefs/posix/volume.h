#pragma once

#include <sys/types.h>

#include "engine/api/fence.h"
#include "engine/api/shared_store.h"
#include "engine/base/logger.h"
#include "fusefs/settle/conflict_log.h"
#include "fusefs/settle/volume_options.h"
#include "fusefs/tree/history_view.h"

namespace xlfs {

struct FileSystem;

struct VolumeStatus {
  // Files and directories with changes that only the journal has, and their bytes in memory.
  uint64_t unsettled_files = 0;
  uint64_t unsettled_bytes = 0;
  // When the oldest of those changes was made.
  std::optional<Timestamp> oldest_unsettled;
  // How many of the unsettled files are parked.
  uint64_t parked_files = 0;
  // Why the last settle failed. Empty if it did not.
  std::string settle_error;
  // The journal's size, which a restart would replay, and the size at which writers must wait.
  uint64_t journal_bytes = 0;
  uint64_t journal_limit_bytes = 0;
  // Files and directories in memory.
  uint64_t nodes = 0;
  // How long all calls together have waited for the tree's lock since the start.
  std::chrono::nanoseconds lock_wait{};
  // Changes that lost against another writer since the start, and what became of the last.
  uint64_t conflicts = 0;
  std::string last_conflict;
};

// The POSIX view of a store. Thread-safe.
//
// A volume builds the tree, the journal, the overlay and the settler, and on top of them the calls
// in file_system.h. One lock, the tree's, guards them all. A call that changes something is first
// checked by Admission, and waits for any lease on its keys. It then changes the nodes in memory,
// and journals the change. Nothing is refused for policy after that. The change reaches the store
// later, when it settles; only making or removing a bucket is committed at once.
class Volume {
 public:
  // Replays the journal. The store, clock and logger must outlive the volume.
  static Result<std::unique_ptr<Volume>> open(SiteStore& store, const VolumeOptions& options,
                                              const Clock& clock, const Logger& logger);
  static Result<std::unique_ptr<Volume>> open(SharedStore& store, const VolumeOptions& options,
                                              const Clock& clock, const Logger& logger);
  // Destruction settles nothing. The journal keeps whatever close() did not store.
  virtual ~Volume() = default;

  virtual FileSystem& files() = 0;
  virtual Fence& fence() = 0;
  virtual VolumeStatus status() = 0;
  // VolumeStatus::oldest_unsettled alone, which is cheaper.
  virtual std::optional<Timestamp> oldest_unsettled() = 0;

  // The last thousand conflicts since the start, oldest first.
  virtual std::vector<WriteConflict> conflicts() = 0;

  // Makes a cut. Returns when the store has every change made so far, in open files too.
  virtual Result<void> sync(std::optional<SteadyTime> deadline = {}) = 0;
  // As sync(), but it succeeds without the changes that are parked.
  virtual Result<void> cut(std::optional<SteadyTime> deadline = {}) = 0;
  // As Settler::cut_then.
  virtual Result<void> cut_then(const std::function<Result<void>(const Gaps&)>& action) = 0;
  // As ParkedChanges' list(), retry() and discard().
  virtual std::vector<ParkedFile> parked(std::string_view path) = 0;
  virtual Result<void> retry_parked(std::string_view path) = 0;
  virtual Result<void> discard_parked(std::string_view path) = 0;
  // Renames a directory for another host, durably. A move that has been made before succeeds, and
  // kPreconditionFailed says that the directories are not as it expects. `check_keys` may be empty.
  // It runs while the store has all that is below the directory, and its error ends the call.
  virtual Result<void> move_directory(const DirectoryMove& move,
                                      const std::function<Result<void>()>& check_keys) = 0;
  // What .at/NAME shows.
  virtual Result<HistoryView> past(std::string_view name) = 0;
  // Describes the unsettled changes in new records, after which the journal needs no retired key.
  virtual Result<void> rewrite_journal() = 0;
  // Syncs and empties the journal. Call it after the mount and all users of the fence have ended.
  virtual Result<void> close() = 0;

  // Makes the next serving process's start short: ends the timers, and compacts the journal. Calls
  // are still served, but nothing settles unless one needs it.
  virtual void prepare_hand_over(SteadyTime deadline) = 0;
  // For the batches that the last serving process may not have told the kernel of. If they are not
  // known, every node is compared with the store.
  virtual void repeat_changes(const std::optional<std::vector<CommittedBatch>>& batches) = 0;

  // The key of the file, or the prefix of the directory, that has or had this path below the root.
  // The root of a volume of all buckets gives an empty bucket. A name that is not there now is
  // given as a file's key.
  virtual Result<KeyScope> locate(std::string_view path) = 0;
};

}  // namespace xlfs
