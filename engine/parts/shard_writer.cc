#include "engine/parts/shard_writer.h"

#include "engine/drive/ballast.h"
#include "engine/erasure/reed_solomon.h"

namespace xlfs {
namespace {

// Writeback starts on whole runs of this size, so that no page is written twice.
constexpr uint64_t kWritebackBytes = 2 * kMiB;

}  // namespace

ShardWriter::ShardWriter(DriveSet& drives, const Layout& layout, std::string path,
                         DriveMask targets, bool may_drop_ballast)
    : drives_(drives),
      layout_(layout),
      path_(std::move(path)),
      may_drop_ballast_(may_drop_ballast),
      targets_(targets) {}

void ShardWriter::write_block(std::string_view block) {
  targets_ = targets_ & drives_.online();
  const DataShards data(layout_, block);
  std::array<std::string_view, kMaxDrives> shards{};
  std::vector<char*> parity;
  std::array<std::string, kMaxDrives> unused_parity;
  for (int shard = 0; shard < layout_.drives(); ++shard) {
    const int position = layout_.position_of(shard);
    if (shard < layout_.data) {
      shards[position] = data[shard];
      continue;
    }
    // A drive that dropped out may still be reading its buffer.
    std::string& buffer = (targets_.has(position) ? outputs_->parity : unused_parity)[position];
    buffer.resize(data.size());
    parity.push_back(buffer.data());
    shards[position] = buffer;
  }
  encode_parity(layout_, data.size(), data.all(), layout_.data, parity);
  std::array<ShardHash, kMaxDrives> hashes{};
  for (const int position : targets_) hashes[position] = hash_shard(shards[position]);

  // Data shards are lent rather than copied. Only the write itself looks at them, and if that
  // outlasts this call, its file is never used.
  const auto job = [outputs = outputs_, path = path_, offset = offset_, shards, hashes,
                    may_drop = may_drop_ballast_](Drive& drive, int position) {
    const auto write = [&]() -> Result<void> {
      auto& file = outputs->files[position];
      if (!file) file = XLFS_TRY(drive.open(path, Drive::Open::kCreate));
      if (shards[position].empty()) return {};
      XLFS_TRY(report_progress());
      XLFS_TRY(file->write(offset, std::array{view_of(hashes[position]), shards[position]}));
      const uint64_t from = offset / kWritebackBytes * kWritebackBytes;
      const uint64_t end = offset + kHashBytes + shards[position].size();
      const uint64_t to = end / kWritebackBytes * kWritebackBytes;
      if (to > from) file->start_writeback(from, to - from);
      return {};
    };
    return may_drop ? using_ballast(drive, write) : write();
  };
  const Outcomes outcomes = drives_.run(targets_, job);
  for (const auto& [position, error] : outcomes.failures) {
    if (error.code != ErrorCode::kNoSpace) drives_.set_offline(position, error);
    failure_ = error;
  }
  targets_ = outcomes.succeeded;
  if (!block.empty()) offset_ += kHashBytes + data.size();
}

Result<void> ShardWriter::copy(const Part& part) {
  const uint64_t size = part.size_bytes();
  if (size == 0) write_block({});
  std::string block;
  for (uint64_t index = 0; index < layout_.block_count(size) && !targets_.empty(); ++index) {
    block.resize(layout_.block_size(size, index));
    XLFS_TRY(part.read(index * layout_.block_bytes, block));
    write_block(block);
  }
  return {};
}

}  // namespace xlfs
