#pragma once

#include "engine/drive/drive_set.h"
#include "engine/parts/shard_files.h"

namespace xlfs {

// Encodes a part block by block into one new file on each of some drives. The drives write one
// block while the caller prepares the next. Whole blocks bypass the kernel's cache, which would
// cost more than encoding them does. A drive that fails drops out, and goes offline unless it is
// only full. Between blocks a writer holds no buffer and no descriptor, so any number may be in
// progress. For one thread at a time.
class ShardWriter {
 public:
  ShardWriter(DriveSet& drives, const Layout& layout, std::string path, DriveMask targets,
              bool may_drop_ballast);

  // Only the last block may be short. An empty one just makes the files.
  void write_block(std::string_view block);
  // Waits for the last block, and gives the files their exact size.
  void finish();
  // Writes all of `part`, and finishes. Fails only if the part cannot be read.
  Result<void> copy(const Part& part);
  // As copy(), for a part that the drives `sources` have in `files`, with this writer's layout. The
  // shards go from disk to disk without a copy in between, and only the lacking ones are computed.
  Result<void> rebuild(const Part& part, const ShardFiles& files, DriveMask sources);

  // How much of the part is in the files. At most the last block is still on its way.
  uint64_t written_bytes() const { return written_bytes_; }
  // The drives that have that much.
  DriveMask targets() const { return targets_; }
  // Why a drive last dropped out, if one has.
  const std::optional<Error>& failure() const { return failure_; }

 private:
  class Frames;
  struct Room;

  bool has_company();
  Room make_room(size_t block_bytes);
  char* place_of(const Room& room, int position) const;
  void end_block(const Room& room, size_t block_bytes);
  // False, with nothing written, if a source has no sound shard of the block.
  bool rebuild_block(const std::string& source_path, DriveMask sources, size_t block_bytes);
  Result<void> write_blocks(const Part& part, const std::function<bool(size_t)>& shortcut);
  void start_write(int position, const std::shared_ptr<const Frames>& frames, size_t shard_bytes,
                   bool is_whole_block);
  void collect(int position);
  void collect_all();
  void drop_failed(const Outcomes& outcomes);

  DriveSet& drives_;
  const Layout layout_;
  const std::string path_;
  const bool may_drop_ballast_;
  DriveMask targets_;
  std::optional<Error> failure_;
  // The place of this writer's last block among those of all writers.
  uint64_t last_block_begun_ = 0;
  // These two count bytes of the part.
  uint64_t taken_bytes_ = 0;
  uint64_t written_bytes_ = 0;
  // These two are offsets in the files: where the next frame goes, and how far padding reaches.
  uint64_t offset_ = 0;
  uint64_t padded_bytes_ = 0;
  // Frames are not aligned to pages, so each write repeats the last partial page of the one before.
  std::array<std::string, kMaxDrives> last_pages_;
  std::array<std::shared_ptr<DriveSet::Call>, kMaxDrives> calls_;
};

}  // namespace xlfs
