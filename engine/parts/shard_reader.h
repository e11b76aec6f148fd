#pragma once

#include "engine/base/lru_map.h"
#include "engine/parts/read_ahead.h"
#include "engine/parts/use_counter.h"

namespace xlfs {

// Called with the path of an object that some drive lacks, or has a damaged copy of.
using DamageReport = std::function<void(const std::string& object_path)>;

// Reads and verifies parts. It holds no descriptor between calls. Thread-safe.
//
// A shard that is damaged, or on a drive that is slow or late, is computed from the other shards.
class ShardReader {
 public:
  ShardReader(DriveSet& drives, DamageReport report_damage)
      : drives_(drives), report_damage_(std::move(report_damage)) {}

  Result<void> read(const ShardFiles& files, uint64_t offset, std::span<char> out);
  // As read(), but adds the bytes to `result`, and may leave parts of `out` unfilled.
  Result<void> read_pieces(const ShardFiles& files, uint64_t offset, std::span<char> out,
                           ReadPieces& result);
  UseCounter& uses() { return uses_; }
  DriveSet& drives() const { return drives_; }

 private:
  // A hash and its verified shard.
  using SharedFrame = std::shared_ptr<const std::string>;
  using Frames = std::array<SharedFrame, kMaxDrives>;
  struct CachedFrame {
    SharedFrame frame;
    SteadyTime used_at;
  };

  Result<void> read_block(const ShardFiles& files, uint64_t block, uint64_t offset,
                          std::span<char> out, ReadPieces& result);
  // Reads and verifies a shard on this thread. False if it is damaged or not in the kernel's cache.
  bool read_without_waiting(const ShardFiles& files, uint64_t block, int shard,
                            std::span<char> hash, std::span<char> out);
  // Reads `shards` from the drives, and sets the frame of each one that is sound. Unless it
  // `is_patient`, it gives up on the drives that are late, and returns their shards.
  DriveMask fetch(const ShardFiles& files, uint64_t block, DriveMask shards, bool is_patient,
                  Frames& frames);
  // Sets the frames of the data shards `wanted`, from other shards if need be.
  Result<void> obtain(const ShardFiles& files, uint64_t block, DriveMask wanted, Frames& frames);

  SharedFrame find_cached(const std::string& name);
  void cache(std::string name, SharedFrame frame);

  UseCounter uses_;
  DriveSet& drives_;
  const DamageReport report_damage_;
  ReadAhead ahead_{drives_};

  // A cache of the shards of which a reader has so far wanted only a piece.
  std::mutex mutex_;
  LruMap<CachedFrame> recent_;
};

}  // namespace xlfs
