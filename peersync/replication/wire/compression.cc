#include "peersync/replication/wire/compression.h"

#include <zstd.h>

#include "engine/base/little_endian.h"

namespace xlfs::wire {
namespace {

constexpr size_t kBlockLengthBytes = 4;
// The quickest level that still codes single bytes by their frequency.
constexpr int kLevel = 1;
constexpr uint64_t kMaxHeldCompressedBytes = 8 * kMiB;
constexpr uint64_t kLeastSampledBytes = 4 * kMiB;
constexpr uint64_t kSampleBytes = 128 * kKiB;
// A large part is sampled at both ends and at least this often in between.
constexpr uint64_t kSampleStepBytes = 8 * kMiB;

// A zstd frame of plain bytes (RFC 8878) has a magic number, a descriptor which says that the size
// follows in four bytes, that size, and runs of bytes, each after a header.
constexpr std::string_view kPlainFrameStart = "\x28\xb5\x2f\xfd\xa0";
constexpr size_t kFrameSizeBytes = 4;
constexpr size_t kRunHeaderBytes = 3;
constexpr uint64_t kRunBytes = ZSTD_BLOCKSIZE_MAX;
static_assert(kBlockBytes % kRunBytes == 0);

Error bad_compression() {
  return invalid("a compressed body is malformed");
}

// What plain_frame() makes of that many bytes, if it is given them a block at a time.
uint64_t plain_frames_size(uint64_t size_bytes) {
  const uint64_t frames = (size_bytes + kBlockBytes - 1) / kBlockBytes;
  const uint64_t runs = (size_bytes + kRunBytes - 1) / kRunBytes;
  return size_bytes + runs * kRunHeaderBytes +
         frames * (kBlockLengthBytes + kPlainFrameStart.size() + kFrameSizeBytes);
}

// Like compress(), for one block that is to stay as it is.
std::string plain_frame(std::string_view block) {
  const uint64_t size_bytes = plain_frames_size(block.size());
  std::string out;
  out.reserve(size_bytes);
  append_little_endian(out, size_bytes - kBlockLengthBytes, kBlockLengthBytes);
  out += kPlainFrameStart;
  append_little_endian(out, block.size(), kFrameSizeBytes);
  for (size_t at = 0; at < block.size(); at += kRunBytes) {
    const std::string_view run = block.substr(at, kRunBytes);
    const bool is_last = at + run.size() == block.size();
    append_little_endian(out, run.size() << 3 | (is_last ? 1 : 0), kRunHeaderBytes);
    out += run;
  }
  return out;
}

Result<bool> may_shrink(const Part& part) {
  if (part.size_bytes() < kLeastSampledBytes) return true;
  const uint64_t last = part.size_bytes() - kSampleBytes;
  std::string sample(kSampleBytes, '\0');
  for (uint64_t offset = 0; offset < last + kSampleStepBytes; offset += kSampleStepBytes) {
    XLFS_TRY(part.read(std::min(offset, last), sample));
    if (compress(sample).size() < kSampleBytes) return true;
  }
  return false;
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
  reader.compresses_ = XLFS_TRY(may_shrink(*reader.part_));
  if (!reader.compresses_) {
    reader.size_bytes_ = plain_frames_size(size);
    return reader;
  }
  for (uint64_t offset = 0; offset < size; offset += kBlockBytes) {
    std::string block = XLFS_TRY(reader.encode_block(offset));
    const bool is_next =
        offset == reader.next_offset_ && reader.size_bytes_ < kMaxHeldCompressedBytes;
    reader.size_bytes_ += block.size();
    auto lease =
        is_next ? MemoryLease::try_take(MemoryUse::kSlowTransfers, block.size()) : std::nullopt;
    if (!lease) continue;
    reader.blocks_.push_back({std::move(block), std::move(*lease)});
    reader.next_offset_ = offset + kBlockBytes;
  }
  return reader;
}

Result<std::string> CompressingReader::encode_block(uint64_t offset) const {
  std::string plain(std::min(kBlockBytes, part_->size_bytes() - offset), '\0');
  XLFS_TRY(part_->read(offset, plain));
  return compresses_ ? compress(plain) : plain_frame(plain);
}

Result<size_t> CompressingReader::read(std::span<char> out) {
  if (blocks_.empty()) {
    if (next_offset_ >= part_->size_bytes()) return 0;
    std::string block = XLFS_TRY(encode_block(next_offset_));
    blocks_.push_back({std::move(block)});
    next_offset_ += kBlockBytes;
  }
  const std::string& block = blocks_.front().bytes;
  const size_t count = block.copy(out.data(), out.size(), taken_);
  if ((taken_ += count) == block.size()) {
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
