#pragma once

#include <map>

#include "engine/drive/drive_set.h"
#include "engine/parts/read_pieces.h"
#include "engine/parts/shard_files.h"

namespace xlfs {

// Reads and verifies the next blocks of a part on the drives' threads, for a sequential reader
// whose blocks are not in the kernel's cache. These reads bypass that cache: filling it costs more
// than the read itself, and the mount has a cache of its own. Parity stands in for the shards of a
// drive that is slow or away. Thread-safe.
class ReadAhead {
 public:
  explicit ReadAhead(DriveSet& drives);

  // Notes a read, and says whether it starts where a recent one ended.
  bool continues_run(const ShardFiles& files, uint64_t offset, uint64_t size_bytes);
  // For a reader who is at `offset` in a block. Starts reading some blocks after it, and the block
  // itself if the reader is at its start. The first use of each of those starts more.
  void start_at(const ShardFiles& files, uint64_t block, uint64_t offset);
  // Adds to `out` some bytes from `offset` in a block. False unless that block was read ahead in
  // time, and is sound.
  bool lend(const ShardFiles& files, uint64_t block, uint64_t offset, uint64_t size_bytes,
            ReadPieces& out);

 private:
  class Buffers;
  struct Block;
  struct Entry {
    std::shared_ptr<const Block> block;
    std::shared_ptr<DriveSet::Call> call;
    SteadyTime started_at;
    uint64_t used_bytes = 0;
  };

  // The path of a part's file, and a block of it.
  using Place = std::pair<std::string, uint64_t>;

  // Here `block` may lie in the next part. The last two need mutex_.
  static Place place_of(const ShardFiles& files, uint64_t block);
  void start(const ShardFiles& files, uint64_t block);
  void start_after(const ShardFiles& files, uint64_t block);

  DriveSet& drives_;
  const std::shared_ptr<Buffers> buffers_;
  // Where recent reads ended: a hash table whose entries are hashes of a path and an offset.
  std::array<std::atomic<uint64_t>, 256> run_ends_{};

  std::mutex mutex_;
  std::map<Place, Entry> entries_;
};

}  // namespace xlfs
