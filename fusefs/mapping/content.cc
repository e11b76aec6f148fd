#include "fusefs/mapping/content.h"

#include <algorithm>
#include <cstring>

namespace xlfs {
namespace {

// Each buffer is charged this much for its bookkeeping, so that tiny writes are bounded too.
constexpr uint64_t kBufferOverheadBytes = 256;

class BufferPart final : public BoundedPart {
 public:
  explicit BufferPart(std::shared_ptr<const Buffer> buffer)
      : BoundedPart(buffer->bytes().size(), PartId{Uuid::random()}), buffer_(std::move(buffer)) {}
  bool is_in_memory() const override { return true; }

 private:
  Result<void> read_within(uint64_t offset, std::span<char> out) const override {
    buffer_->bytes().copy(out.data(), out.size(), offset);
    return {};
  }

  const std::shared_ptr<const Buffer> buffer_;
};

bool continues(const Extent& left, const Extent& right) {
  const bool has_source = left.buffer || left.part;
  return left.tick == right.tick && left.buffer == right.buffer && left.part == right.part &&
         (!has_source || left.source_offset + left.length == right.source_offset);
}

Result<void> read_extent(const Extent& extent, std::span<char> out) {
  if (extent.buffer) {
    std::memcpy(out.data(), extent.buffered().data(), extent.length);
  } else if (extent.is_hole()) {
    std::memset(out.data(), 0, extent.length);
  } else {
    return extent.part->read(extent.source_offset, out.first(extent.length));
  }
  return {};
}

}  // namespace

Buffer::Buffer(std::string bytes, std::atomic<uint64_t>& meter)
    : bytes_(std::move(bytes)), meter_(meter) {
  meter_ += bytes_.size() + kBufferOverheadBytes;
}

Buffer::Buffer(std::shared_ptr<KeptBlock> block, std::atomic<uint64_t>& meter)
    : block_(std::move(block)), meter_(meter) {
  meter_ += bytes().size() + kBufferOverheadBytes;
}

Buffer::~Buffer() {
  meter_ -= bytes().size() + kBufferOverheadBytes;
}

Extent Extent::clipped(uint64_t first, uint64_t last) const {
  Extent piece = *this;
  piece.offset = std::max(offset, first);
  piece.length = std::min(end(), last) - piece.offset;
  piece.source_offset += piece.offset - offset;
  return piece;
}

Content::Content(const std::vector<PartPtr>& parts) {
  for (const PartPtr& part : parts) {
    const uint64_t start = size_;
    put({.offset = start, .length = part->size_bytes(), .part = part});
    if (const ComposedPart* const composed = as_composed(part)) {
      for (const ByteRange hole : composed->holes())
        put({.offset = start + hole.first, .length = hole.last - hole.first});
    }
  }
}

void Content::put(Extent extent) {
  if (extent.length == 0) return;
  if (extent.offset > size_) resize(extent.offset, extent.tick);
  erase(extent.offset, extent.end());
  size_ = std::max(size_, extent.end());
  insert(std::move(extent));
}

void Content::resize(uint64_t size, Tick tick) {
  if (size > size_) insert({.offset = size_, .length = size - size_, .tick = tick});
  if (size < size_) erase(size, size_);
  size_ = size;
}

void Content::adopt(const Content& newer, Tick tick, uint64_t first, uint64_t last) {
  for (const Extent& old : slice(first, last)) {
    if (old.tick > tick) continue;
    for (Extent& extent : newer.slice(old.offset, old.end())) put(std::move(extent));
  }
}

std::vector<Extent> Content::slice(uint64_t first, uint64_t last) const {
  std::vector<Extent> pieces;
  if (first >= std::min(last, size_)) return pieces;
  for (auto it = containing(first); it != extents_.end() && it->first < last; ++it) {
    pieces.push_back(it->second.clipped(first, last));
  }
  return pieces;
}

std::optional<uint64_t> Content::seek(uint64_t offset, bool to_hole) const {
  if (offset >= size_) return std::nullopt;
  for (auto it = containing(offset); it != extents_.end(); ++it) {
    if (it->second.is_hole() == to_hole) return std::max(offset, it->first);
  }
  return to_hole ? std::optional(size_) : std::nullopt;
}

PartPtr Content::any_part() const {
  for (const auto& [offset, extent] : extents_) {
    if (extent.part && !extent.is_hole()) return main_source_of(extent.part);
  }
  return nullptr;
}

Content::Extents::const_iterator Content::containing(uint64_t offset) const {
  return std::prev(extents_.upper_bound(offset));
}

void Content::split_at(uint64_t offset) {
  const auto next = extents_.lower_bound(offset);
  if (next == extents_.begin()) return;
  Extent& left = std::prev(next)->second;
  if (left.end() <= offset) return;
  extents_.emplace_hint(next, offset, left.clipped(offset, left.end()));
  left.length = offset - left.offset;
}

void Content::erase(uint64_t first, uint64_t last) {
  if (first >= size_) return;
  split_at(first);
  split_at(last);
  for (auto it = extents_.lower_bound(first); it != extents_.end() && it->first < last;) {
    if (!it->second.is_hole()) data_bytes_ -= it->second.length;
    if (it->second.buffer) buffered_bytes_ -= it->second.length;
    it = extents_.erase(it);
  }
}

// Merges adjacent extents, because a part can be shared only if one extent covers all of it.
void Content::insert(Extent extent) {
  if (!extent.is_hole()) data_bytes_ += extent.length;
  if (extent.buffer) buffered_bytes_ += extent.length;
  auto next = extents_.lower_bound(extent.offset);
  if (next != extents_.end() && continues(extent, next->second)) {
    extent.length += next->second.length;
    next = extents_.erase(next);
  }
  if (next != extents_.begin() && continues(std::prev(next)->second, extent)) {
    std::prev(next)->second.length += extent.length;
  } else {
    const uint64_t offset = extent.offset;
    extents_.emplace_hint(next, offset, std::move(extent));
  }
}

Slice slice_of(const Extent& extent) {
  return {extent.offset, extent.length,
          extent.buffer ? std::make_shared<BufferPart>(extent.buffer) : extent.part,
          extent.source_offset};
}

Slices slices_of(const std::vector<Extent>& extents) {
  Slices slices;
  slices.reserve(extents.size());
  for (const Extent& extent : extents) slices.push_back(slice_of(extent));
  return slices;
}

Result<void> read_extents(const std::vector<Extent>& extents, std::span<char> out) {
  for (const Extent& extent : extents) {
    XLFS_TRY(read_extent(extent, out));
    out = out.subspan(extent.length);
  }
  return {};
}

Result<ReadPieces> read_pieces(const std::vector<Extent>& extents, std::span<char> out) {
  out = out.first(extents.back().end() - extents.front().offset);
  const auto* const file =
      extents.size() == 1 ? dynamic_cast<const FilePart*>(extents[0].part.get()) : nullptr;
  ReadPieces result;
  // Smaller blocks could give more pieces than one answer to the kernel may have.
  if (file != nullptr && !extents[0].is_hole() && file->layout().block_bytes >= kBlockBytes) {
    XLFS_TRY(file->read_pieces(extents[0].source_offset, out, result));
  } else {
    XLFS_TRY(read_extents(extents, out));
    result.pieces.emplace_back(out.data(), out.size());
  }
  return result;
}

Result<void> append_extents(const std::vector<Extent>& extents, PartWriter& writer) {
  std::string block;
  for (const Extent& extent : extents) {
    if (extent.buffer) {
      XLFS_TRY(writer.append(extent.buffered()));
      continue;
    }
    // Reads stop at the source's block boundaries, so that each block is verified once.
    for (uint64_t at = extent.offset; at < extent.end(); at += block.size()) {
      const uint64_t into_block = (extent.source_offset + at - extent.offset) % kBlockBytes;
      const Extent piece = extent.clipped(at, at + kBlockBytes - into_block);
      block.resize(piece.length);
      XLFS_TRY(read_extent(piece, block));
      XLFS_TRY(writer.append(block));
    }
  }
  return {};
}

}  // namespace xlfs
