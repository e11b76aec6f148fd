#pragma once

#include <functional>
#include <memory>

#include "engine/base/lru_map.h"
#include "engine/parts/seek_table.h"

namespace xlfs {

// What reads of compressed parts have learnt lately: where their chunks start, and their last
// blocks. It outlasts the parts, since each ranged GET opens its version anew. Thread-safe.
class DecompressionCache {
 public:
  struct Block {
    std::string plain;
    // The size of its chunk.
    uint64_t stored_bytes = 0;
  };
  using BlockPtr = std::shared_ptr<const Block>;

  // `stream` names the compressed bytes. `make` is called if they have no table yet.
  std::shared_ptr<SeekTable> table_of(const std::string& stream,
                                      const std::function<std::shared_ptr<SeekTable>()>& make);
  // The block whose chunk starts at that offset, or null.
  BlockPtr find_block(std::string_view stream, uint64_t stored_offset);
  void keep_block(std::string_view stream, uint64_t stored_offset, BlockPtr block);

 private:
  std::mutex mutex_;
  LruMap<std::shared_ptr<SeekTable>> tables_;
  LruMap<BlockPtr> blocks_;
};

}  // namespace xlfs
