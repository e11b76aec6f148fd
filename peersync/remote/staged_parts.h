#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "engine/api/object_store.h"
#include "engine/drive/drive.h"

namespace xlfs::remote {

// Parts that wait in the state directory to be sent, each a file of checksummed chunks. The calls
// match those of StoreWriter and JournalStore. Thread-safe, and must outlive its parts.
class StagedParts {
 public:
  // The drive must outlive it.
  static Result<std::unique_ptr<StagedParts>> open(Drive& drive);
  ~StagedParts();

  Result<std::unique_ptr<PartWriter>> stage(bool settling);
  Result<void> flush(std::span<const PartPtr> parts);
  Result<PartPtr> recover(std::string_view reference, bool flushed);
  void discard_unrecovered();
  void preserve();

  // Keeps a reserve free for the journal and for settling.
  Result<void> check_room(uint64_t bytes);
  Result<DriveSpace> space();

  // The CRC-32C of all of a part, as raw bytes, if it is one that was staged by this process.
  static std::optional<std::string> checksum_of(const Part& part);

 private:
  struct File;
  class Staged;
  class Writer;

  explicit StagedParts(Drive& drive) : drive_(drive) {}

  void note_written(uint64_t bytes);
  void note_finished(const PartPtr& part);
  void note_unused(const File& file);
  void flush_and_delete(const std::stop_token& stop);
  void delete_unused();

  Drive& drive_;
  std::mutex mutex_;
  // The files of an earlier run.
  std::map<std::string, std::shared_ptr<File>, std::less<>> inherited_;
  bool is_preserving_ = false;
  DriveSpace space_;
  SteadyTime measured_at_;
  std::deque<std::weak_ptr<const Part>> finished_;
  std::vector<std::string> unused_;
  std::condition_variable_any has_work_;
  // Held while the unused files are deleted.
  std::mutex deleting_mutex_;
  std::jthread worker_;
};

}  // namespace xlfs::remote
