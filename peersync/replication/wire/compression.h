#pragma once

#include <deque>

#include "engine/api/object.h"
#include "engine/base/memory_budget.h"
#include "peersync/http/message.h"

namespace xlfs::wire {

// Bodies between xlfs sites are compressed with zstd, a block at a time. Each block follows its
// length in four bytes. The request says in this parameter how long its plain body is.
constexpr std::string_view kPlainSizeParameter = "plain-size";

std::string compress(std::string_view plain);
// Fails unless `compressed` gives exactly `plain_bytes`.
Result<std::string> expand(std::string_view compressed, uint64_t plain_bytes);

// The compressed bytes of a part.
class CompressingReader final : public http::BodyReader {
 public:
  // A request must state its length, so this compresses the whole part once. What does not fit the
  // memory budget is compressed again as it is read. But if samples of a large part do not shrink,
  // it is sent as it is, in zstd's frames for plain bytes, and so is read only once.
  static Result<CompressingReader> open(PartPtr part);

  uint64_t size_bytes() const { return size_bytes_; }
  Result<size_t> read(std::span<char> out) override;

 private:
  struct Block {
    std::string bytes;
    MemoryLease lease;
  };

  Result<std::string> encode_block(uint64_t offset) const;

  PartPtr part_;
  bool compresses_ = true;
  uint64_t size_bytes_ = 0;
  // The blocks that are ready, and the offset in the part of the first that is not.
  std::deque<Block> blocks_;
  uint64_t next_offset_ = 0;
  size_t taken_ = 0;
};

// The plain bytes of a compressed body. It ends where that body does.
class ExpandingReader final : public http::BodyReader {
 public:
  explicit ExpandingReader(http::BodyReader& compressed) : compressed_(compressed) {}
  Result<size_t> read(std::span<char> out) override;

 private:
  http::BodyReader& compressed_;
  std::string block_;
  size_t taken_ = 0;
};

}  // namespace xlfs::wire
