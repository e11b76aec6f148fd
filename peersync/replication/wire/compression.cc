#include "peersync/replication/wire/compression.h"

#include <zstd.h>

#include "engine/base/little_endian.h"

namespace xlfs::wire {
namespace {

constexpr size_t kBlockLengthBytes = 4;
// The quickest level that still codes single bytes by their frequency.
constexpr int kLevel = 1;
constexpr uint64_t kMaxHeldCompressedBytes = 16 * kMiB;

Error bad_compression() {
  return invalid("a compressed body is malformed");
}

}  // namespace

std::string compress(std::string_view plain) {
  std::string out;
  std::string frame(ZSTD_compressBound(std::min<size_t>(plain.size(), kBlockBytes)), '\0');
  for (size_t at = 0; at < plain.size(); at += kBlockBytes) {
    const std::string_view block = plain.substr(at, kBlockBytes);
    const size_t size =
        ZSTD_compress(frame.data(), frame.size(), block.data(), block.size(), kLevel);
    invariant(ZSTD_isError(size) == 0, "zstd could not compress a block");
    append_little_endian(out, size, kBlockLengthBytes);
    out.append(frame, 0, size);
  }
  return out;
}

Result<std::string> expand(std::string_view compressed, uint64_t plain_bytes) {
  http::MemoryReader source(compressed);
  std::string plain = XLFS_TRY(ExpandingReader(source).read_all(plain_bytes));
  if (plain.size() != plain_bytes) return bad_compression();
  return plain;
}

Result<CompressingReader> CompressingReader::open(PartPtr part) {
  CompressingReader reader;
  const uint64_t size = part->size_bytes();
  reader.part_ = std::move(part);
  reader.lease_ =
      MemoryLease::try_take(MemoryUse::kSlowTransfers, std::min(size, kMaxHeldCompressedBytes));
  for (uint64_t offset = 0; offset < size; offset += kBlockBytes) {
    std::string block = XLFS_TRY(reader.compress_block(offset));
    const bool is_held = reader.lease_ && reader.size_bytes_ < kMaxHeldCompressedBytes;
    reader.size_bytes_ += block.size();
    if (!is_held) continue;
    reader.blocks_.push_back(std::move(block));
    reader.next_offset_ = offset + kBlockBytes;
  }
  return reader;
}

Result<std::string> CompressingReader::compress_block(uint64_t offset) const {
  std::string plain(std::min(kBlockBytes, part_->size_bytes() - offset), '\0');
  XLFS_TRY(part_->read(offset, plain));
  return compress(plain);
}

Result<size_t> CompressingReader::read(std::span<char> out) {
  if (blocks_.empty() && next_offset_ >= part_->size_bytes()) return 0;
  if (blocks_.empty())
    blocks_.push_back(
        XLFS_TRY(compress_block(std::exchange(next_offset_, next_offset_ + kBlockBytes))));
  const size_t count = blocks_.front().copy(out.data(), out.size(), taken_);
  if ((taken_ += count) == blocks_.front().size()) {
    blocks_.pop_front();
    taken_ = 0;
  }
  return count;
}

Result<size_t> ExpandingReader::read(std::span<char> out) {
  if (taken_ == block_.size()) {
    std::string frame(kBlockLengthBytes, '\0');
    const size_t count = XLFS_TRY(compressed_.read_fully(frame));
    if (count == 0) return 0;
    if (count != frame.size() || load_little_endian(frame) > ZSTD_compressBound(kBlockBytes))
      return bad_compression();
    frame.resize(load_little_endian(frame));
    if (XLFS_TRY(compressed_.read_fully(frame)) != frame.size()) return bad_compression();
    // zstd's two values for "unknown" and "error" are larger than any block.
    const uint64_t size = ZSTD_getFrameContentSize(frame.data(), frame.size());
    if (size == 0 || size > kBlockBytes) return bad_compression();
    block_.resize(size);
    taken_ = size;
    if (ZSTD_decompress(block_.data(), block_.size(), frame.data(), frame.size()) != size)
      return bad_compression();
    taken_ = 0;
  }
  const size_t count = block_.copy(out.data(), out.size(), taken_);
  taken_ += count;
  return count;
}

}  // namespace xlfs::wire
