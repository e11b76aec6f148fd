#include "engine/parts/shard_writer.h"

#include <cstring>

#include "engine/drive/ballast.h"
#include "engine/drive/direct_memory.h"
#include "engine/erasure/bitrot.h"
#include "engine/erasure/reed_solomon.h"

namespace xlfs {

// Shared with one drive's job. Frames are not aligned, so each write starts with the end of the one
// before, from the start of its last page.
struct ShardWriter::Output {
  static size_t size_for(size_t shard_bytes) {
    return align_for_direct(kHashBytes + shard_bytes) + kDirectAlignment;
  }

  Output(std::shared_ptr<DirectMemory> whole, size_t offset)
      : memory(std::move(whole)), start(offset) {}
  char* data() const { return memory->data() + start; }

  const std::shared_ptr<DirectMemory> memory;
  const size_t start;
  // Without the padding.
  size_t filled_bytes = 0;
  std::unique_ptr<DriveFile> file;
};

ShardWriter::ShardWriter(DriveSet& drives, const Layout& layout, std::string path,
                         DriveMask targets, bool may_drop_ballast)
    : drives_(drives),
      layout_(layout),
      path_(std::move(path)),
      may_drop_ballast_(may_drop_ballast),
      targets_(targets) {}

void ShardWriter::drop_failed(const Outcomes& outcomes) {
  for (const auto& [position, error] : outcomes.failures) {
    if (error.code != ErrorCode::kNoSpace) drives_.set_offline(position, error);
    failure_ = error;
    targets_.remove(position);
    // The drive may still be reading its buffer.
    outputs_[position].reset();
  }
}

void ShardWriter::collect(int position) {
  if (const auto call = std::exchange(calls_[position], nullptr)) drop_failed(drives_.wait(*call));
}

void ShardWriter::collect_all() {
  for (const int position : drives_.all()) collect(position);
  written_bytes_ = taken_bytes_;
}

char* ShardWriter::next_shard(int position, size_t size_bytes) {
  collect(position);
  std::shared_ptr<Output>& output = outputs_[position];
  if (!output) {
    output =
        std::make_shared<Output>(std::make_shared<DirectMemory>(Output::size_for(size_bytes)), 0);
  }
  const size_t lead = offset_ % kDirectAlignment;
  if (targets_.has(position)) {
    std::memmove(output->data(), output->data() + output->filled_bytes - lead, lead);
  }
  return output->data() + lead + kHashBytes;
}

void ShardWriter::start_write(int position, size_t shard_bytes, bool is_whole_block) {
  if (!targets_.has(position)) return;
  const std::shared_ptr<Output>& output = outputs_[position];
  const size_t lead = offset_ % kDirectAlignment;
  char* const frame = output->data() + lead;
  std::memcpy(frame, hash_shard({frame + kHashBytes, shard_bytes}).data(), kHashBytes);
  const size_t filled = output->filled_bytes =
      shard_bytes == 0 ? 0 : lead + kHashBytes + shard_bytes;
  const std::string_view bytes(output->data(), is_whole_block ? align_for_direct(filled) : filled);
  std::memset(output->data() + filled, 0, bytes.size() - filled);
  padded_bytes_ = std::max(padded_bytes_, offset_ - lead + bytes.size());

  const auto job = [output, path = path_, offset = offset_ - lead, bytes, is_whole_block,
                    may_drop = may_drop_ballast_](Drive& drive, int) {
    const auto write = [&]() -> Result<void> {
      if (!output->file) output->file = XLFS_TRY(drive.open(path, Drive::Open::kCreate));
      if (bytes.empty()) return {};
      XLFS_TRY(report_progress());
      return is_whole_block ? output->file->write_direct(offset, bytes)
                            : output->file->write(offset, {&bytes, 1});
    };
    return may_drop ? using_ballast(drive, write) : write();
  };
  calls_[position] = drives_.start(DriveMask::only(position), job);
}

// Each drive gets its next write as soon as that is ready, so they are seldom all idle.
void ShardWriter::write_block(std::string_view block) {
  targets_ = targets_ & drives_.online();
  const DataShards data(layout_, block);
  const bool is_whole = block.size() == layout_.block_bytes;
  if (offset_ == 0) {
    const size_t size = Output::size_for(data.size());
    const auto memory = std::make_shared<DirectMemory>(size * layout_.drives());
    for (const int position : drives_.all()) {
      outputs_[position] = std::make_shared<Output>(memory, size * position);
    }
  }
  std::vector<char*> parity;
  for (int shard = 0; shard < layout_.drives(); ++shard) {
    const int position = layout_.position_of(shard);
    if (shard >= layout_.data) {
      parity.push_back(next_shard(position, data.size()));
    } else if (targets_.has(position)) {
      data[shard].copy(next_shard(position, data.size()), data.size());
      start_write(position, data.size(), is_whole);
    }
  }
  encode_parity(layout_, data.size(), data.all(), layout_.data, parity);
  for (int shard = layout_.data; shard < layout_.drives(); ++shard) {
    start_write(layout_.position_of(shard), data.size(), is_whole);
  }
  written_bytes_ = taken_bytes_;
  taken_bytes_ += block.size();
  if (!block.empty()) offset_ += kHashBytes + data.size();
  if (!drives_.has_threads()) collect_all();
}

void ShardWriter::finish() {
  collect_all();
  if (padded_bytes_ <= offset_) return;
  drop_failed(drives_.run(targets_, [outputs = outputs_, size = offset_](Drive&, int position) {
    return outputs[position]->file->truncate(size);
  }));
}

Result<void> ShardWriter::copy(const Part& part) {
  const uint64_t size = part.size_bytes();
  if (size == 0) write_block({});
  std::string block;
  Result<void> read;
  for (uint64_t index = 0; index < layout_.block_count(size) && read && !targets_.empty();
       ++index) {
    block.resize(layout_.block_size(size, index));
    read = part.read(index * layout_.block_bytes, block);
    if (read) write_block(block);
  }
  finish();
  return read;
}

}  // namespace xlfs
