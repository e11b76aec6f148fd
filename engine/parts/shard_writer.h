#pragma once

#include "engine/drive/drive_set.h"
#include "engine/erasure/bitrot.h"

namespace xlfs {

// Encodes a part block by block into one new file on each of some drives. A drive that fails drops
// out, and goes offline unless it is only full. For one thread at a time.
class ShardWriter {
 public:
  ShardWriter(DriveSet& drives, const Layout& layout, std::string path, DriveMask targets,
              bool may_drop_ballast);

  // Only the last block may be short. An empty one just makes the files.
  void write_block(std::string_view block);
  // Writes all of `part`. Fails only if the part cannot be read.
  Result<void> copy(const Part& part);

  // The drives that have every block so far.
  DriveMask targets() const { return targets_; }
  // Why the others do not.
  const std::optional<Error>& failure() const { return failure_; }

 private:
  // Shared with the drives' jobs. Each touches only its own position.
  struct Outputs {
    std::array<std::unique_ptr<DriveFile>, kMaxDrives> files;
    std::array<std::string, kMaxDrives> parity;
  };

  DriveSet& drives_;
  const Layout layout_;
  const std::string path_;
  const bool may_drop_ballast_;
  DriveMask targets_;
  std::optional<Error> failure_;
  uint64_t offset_ = 0;
  std::shared_ptr<Outputs> outputs_ = std::make_shared<Outputs>();
};

}  // namespace xlfs
