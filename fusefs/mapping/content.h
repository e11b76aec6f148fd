#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "engine/api/object_store.h"
#include "engine/parts/read_pieces.h"
#include "engine/patch/composed_part.h"
#include "fusefs/kept/kept_memory.h"

namespace xlfs {

// Orders the changes made through a mount. Counts from 1.
using Tick = uint64_t;
// The tick of bytes that have not changed since the file's stored version.
constexpr Tick kStoredTick = 0;

// Written bytes in memory. They count toward `meter`, which must outlive them.
class Buffer {
 public:
  Buffer(std::string bytes, std::atomic<uint64_t>& meter);
  Buffer(std::shared_ptr<KeptBlock> block, std::atomic<uint64_t>& meter);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  std::string_view bytes() const { return block_ ? block_->bytes() : bytes_; }
  // Null unless the bytes lie in kept memory.
  const std::shared_ptr<KeptBlock>& block() const { return block_; }

 private:
  std::string bytes_;
  std::shared_ptr<KeptBlock> block_;
  std::atomic<uint64_t>& meter_;
};

// A run of a file's bytes, which are in a buffer or in a part. An extent with neither is a hole.
struct Extent {
  uint64_t offset = 0;
  uint64_t length = 0;
  Tick tick = kStoredTick;
  std::shared_ptr<const Buffer> buffer;
  PartPtr part;
  uint64_t source_offset = 0;

  uint64_t end() const { return offset + length; }
  bool is_hole() const { return !buffer && (!part || part->id().is_nil()); }
  bool is_whole_part() const { return part && source_offset == 0 && length == part->size_bytes(); }
  std::string_view buffered() const { return buffer->bytes().substr(source_offset, length); }
  // The piece of this extent within [first, last), which it must overlap.
  Extent clipped(uint64_t first, uint64_t last) const;
};

// A file's bytes as extents that cover it without gaps. A copy is a snapshot. Not thread-safe.
class Content {
 public:
  Content() = default;
  // The content of a stored version that has these parts.
  explicit Content(const std::vector<PartPtr>& parts);

  uint64_t size() const { return size_; }
  // The size without the holes.
  uint64_t data_bytes() const { return data_bytes_; }
  uint64_t buffered_bytes() const { return buffered_bytes_; }

  // Overwrites, and grows the file if the extent ends past it.
  void put(Extent extent);
  void resize(uint64_t size, Tick tick);
  // Makes the bytes within [first, last) that have not changed since `tick` come from `newer`.
  // Those bytes must be the same in both contents, so only their source changes.
  void adopt(const Content& newer, Tick tick, uint64_t first = 0, uint64_t last = UINT64_MAX);

  // The extents within [first, last), clipped to that range.
  std::vector<Extent> slice(uint64_t first = 0, uint64_t last = UINT64_MAX) const;
  // The first offset from `offset` on that is, or is not, in a hole. The end counts as a hole.
  std::optional<uint64_t> seek(uint64_t offset, bool to_hole) const;
  // Gives one of the stored or staged parts that the file's bytes are in, or null.
  PartPtr any_part() const;

 private:
  using Extents = std::map<uint64_t, Extent>;

  Extents::const_iterator containing(uint64_t offset) const;
  void split_at(uint64_t offset);
  void erase(uint64_t first, uint64_t last);
  void insert(Extent extent);

  Extents extents_;
  uint64_t size_ = 0;
  uint64_t data_bytes_ = 0;
  uint64_t buffered_bytes_ = 0;
};

// The same bytes for the engine, in which a buffer counts as a part.
Slice slice_of(const Extent& extent);
Slices slices_of(const std::vector<Extent>& extents);

// Reads adjacent extents into `out`, which must be as long as they are.
Result<void> read_extents(const std::vector<Extent>& extents, std::span<char> out);
// As read_extents(), but may leave parts of `out` unfilled, and lend their bytes instead.
// There must be at least one extent.
Result<ReadPieces> read_pieces(const std::vector<Extent>& extents, std::span<char> out);
Result<void> append_extents(const std::vector<Extent>& extents, PartWriter& writer);

}  // namespace xlfs
