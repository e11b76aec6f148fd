#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/api/batch.h"
#include "engine/base/logger.h"
#include "engine/scan/scan_visitor.h"
#include "fusefs/cache/inode_index.h"
#include "fusefs/cache/sqlite_database.h"

namespace xlfs {

// The inode index in an SQLite file. Thread-safe.
//
// Like every cache in this folder, the file holds nothing that the store lacks. It may be deleted
// at any time, and a damaged one is started afresh rather than reported as an error. Commits,
// lookups and the scanner queue the inodes that they see, and a thread writes the queue in batches.
// A commit never waits for the file: when the queue is full, its inodes are left to the next scan.
class InodeCache final : public InodeIndex, public ChangeListener, public ScanVisitor {
 public:
  // Makes the file and its directory if they are absent; an empty path keeps nothing. The logger
  // must outlive the cache.
  InodeCache(std::string path, const Logger& logger);
  ~InodeCache() override;
  // Writes what it has only in memory.
  void save();

  // Calls `start_scan` whenever only a full scan can complete the index, and at once if that is
  // already so. `start_scan` must not call the cache. An empty function ends the calls.
  void on_incomplete(std::function<void()> start_scan);

  void note(InodeNumber inode, std::string path) override;
  std::optional<std::string> find(InodeNumber inode) override;
  // The number is derived from `inode`, so a rebuild changes only the few numbers that had
  // collided.
  uint32_t small_number(InodeNumber inode) override;

  void on_commit(const CommittedBatch& batch) override;

  void begin_cycle(bool resumed) override;
  void visit(std::string_view bucket, std::string_view key,
             std::span<const ObjectVersion> versions) override;
  // Forgets the inodes that neither this scan nor the one before has seen.
  void end_cycle() override;

 private:
  struct Sighting {
    InodeNumber inode;
    std::string path;
    // The version's stamp, since replicas arrive in any order. It is 0 for what the mount sees now.
    int64_t stamp_ns = 0;
  };

  // Returns the length of the queue.
  size_t enqueue(Sighting sighting);
  void write_in_background(const std::stop_token& stop);

  // The caller of the following functions must hold database_mutex_.
  Result<void> open(const std::string& path);
  void start_afresh(const Error& cause);
  template <typename T>
  bool succeeded(const Result<T>& result);
  void write_queue();
  Result<void> write(const std::vector<Sighting>& sightings);
  Result<uint32_t> assign_small_number(InodeNumber inode);

  const std::string path_;
  const Logger& logger_;

  // Taken before queue_mutex_.
  std::mutex database_mutex_;
  std::unique_ptr<SqliteDatabase> database_;
  // The number of scans that have ended since the file was made.
  int64_t cycle_ = 0;
  // Whether the file has been there since the first key of the scan in progress.
  bool saw_whole_cycle_ = false;
  bool failing_ = false;
  std::function<void()> start_scan_;

  std::mutex queue_mutex_;
  std::condition_variable_any queue_grew_;
  std::vector<Sighting> queue_;

  // The last directory that visit() has queued. Only the scanner's thread uses it.
  std::string last_directory_;

  std::jthread writer_;
};

}  // namespace xlfs
