#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "engine/base/logger.h"
#include "engine/drive/drive.h"
#include "fusefs/cache/sqlite_database.h"
#include "peersync/remote/client_cache.h"

namespace xlfs {

// A remote store's client cache, in an SQLite file that stays within a size. What was least
// recently used goes first. Nothing that happens to the file or its disk is an error: a damaged or
// deleted one is started afresh. Thread-safe.
class DiskCache final : public remote::ClientCache {
 public:
  // Takes the first numbered directory below `parent` that no other mount holds. The logger must
  // outlive the cache.
  DiskCache(const std::string& parent, uint64_t limit_bytes, const Logger& logger);

  std::optional<std::string> get(std::string_view key) override;
  void put(std::string key, std::shared_ptr<const std::string> value) override;

  // Empty if no directory could be made.
  const std::string& directory() const { return directory_; }
  uint64_t size_bytes();

 private:
  struct Item {
    std::string key;
    // Null if the item only marks the key as used.
    std::shared_ptr<const std::string> value;
  };

  void enqueue(Item item);
  void write_some();

  // The caller of the following functions must hold database_mutex_.
  Result<void> open();
  void give_up(const Error& cause);
  Result<void> write(const std::vector<Item>& items);
  Result<uint64_t> room();
  Result<bool> make_room(uint64_t bytes, uint64_t limit_bytes);
  Result<void> erase(int64_t id);

  const uint64_t limit_bytes_;
  const Logger& logger_;
  std::string directory_;
  std::shared_ptr<Drive> disk_;

  // Taken before queue_mutex_.
  std::mutex database_mutex_;
  std::unique_ptr<SqliteDatabase> database_;
  uint64_t file_inode_ = 0;
  int64_t last_use_ = 0;
  bool has_warned_ = false;

  std::mutex queue_mutex_;
  std::condition_variable_any queue_grew_;
  std::deque<Item> queue_;
  uint64_t queued_bytes_ = 0;
  std::jthread writer_;
};

}  // namespace xlfs
