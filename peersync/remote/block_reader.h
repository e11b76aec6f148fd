#pragma once

#include <unordered_set>

#include "engine/base/lru_map.h"
#include "engine/base/thread_pool.h"
#include "peersync/remote/client_cache.h"
#include "peersync/remote/remote_object.h"
#include "peersync/remote/s3_client.h"

namespace xlfs::remote {

// Reads objects in blocks, which it finds in memory, in the client cache or in the store. A block's
// name includes its object's ETag, so a block is never out of date. The blocks of an object that
// the store encrypts stay out of the client cache, which is on a disk. Thread-safe.
class BlockReader {
 public:
  // How one reader has moved through its object. Only the BlockReader looks inside.
  struct Progress {
    uint64_t block = 0;
    // The number of blocks read in a row, and the first block that read-ahead has not asked for.
    uint64_t run = 0;
    uint64_t next_ahead = 0;
  };

  // The client and cache must outlive it.
  BlockReader(S3Client& client, ClientCache& cache) : client_(client), cache_(cache) {}
  ~BlockReader() { stopping_ = true; }

  // Fails with kStale if the store no longer has these bytes. Reads ahead if `progress`, which may
  // be null, shows sequential reading.
  Result<void> read(const Location& from, uint64_t offset, std::span<char> out, Progress* progress);

  bool has_first_block(const Location& of);
  // Fetches the first block of whatever the key now holds, and gives that object.
  Result<ObjectPtr> fetch_current(std::string_view bucket, std::string_view key);

 private:
  static constexpr size_t kReadAheadThreads = 6;

  using Bytes = std::shared_ptr<const std::string>;

  // Consecutive blocks to fetch. Their names are in `fetching_` until fill() ends.
  struct Fetch {
    Location from;
    uint64_t first = 0;
    uint64_t count = 0;
    bool is_ahead = false;
    bool is_worth_keeping = true;
  };

  Result<Bytes> block(const Location& from, uint64_t number, bool is_worth_keeping);
  Result<Bytes> fill(const Fetch& fetch);
  Result<std::vector<Bytes>> download(const Fetch& fetch);
  void read_ahead(const Fetch& fetch);

  // Call these with mutex_ held.
  void plan_read_ahead(const Location& from, uint64_t offset, Progress& progress);
  void remember(const std::string& name, const Bytes& bytes);

  S3Client& client_;
  ClientCache& cache_;

  std::mutex mutex_;
  std::condition_variable filled_;
  LruMap<Bytes> blocks_;
  std::unordered_set<std::string> fetching_;
  std::atomic<size_t> queued_fetches_ = 0;
  std::atomic<bool> stopping_ = false;
  ThreadPool pool_{kReadAheadThreads};
};

}  // namespace xlfs::remote
