#include "engine/parts/decompression_cache.h"

#include "engine/base/memory_budget.h"
#include "engine/base/text.h"

namespace xlfs {
namespace {

constexpr uint64_t kSeekTablesBytes = share_of_memory(MemoryUse::kDecompressed) / 6;
constexpr uint64_t kPlainBlocksBytes = share_of_memory(MemoryUse::kDecompressed) - kSeekTablesBytes;

template <typename Value>
void put_within(uint64_t limit_bytes, LruMap<Value>& map, std::string name, Value value,
                uint64_t size_bytes) {
  constexpr uint64_t kOverheadBytes = 256;
  const uint64_t cost = size_bytes + name.size() + kOverheadBytes;
  map.put(std::move(name), std::move(value), cost);
  while (map.cost() > limit_bytes) map.erase(map.begin());
}

std::string name_of_block(std::string_view stream, uint64_t stored_offset) {
  return concat(stream, ' ', stored_offset);
}

}  // namespace

std::shared_ptr<SeekTable> DecompressionCache::table_of(
    const std::string& stream, const std::function<std::shared_ptr<SeekTable>()>& make) {
  std::unique_lock lock(mutex_);
  if (const auto* const known = tables_.use(stream)) return *known;
  lock.unlock();
  std::shared_ptr<SeekTable> table = make();
  lock.lock();
  if (const auto* const known = tables_.use(stream)) return *known;
  put_within(kSeekTablesBytes, tables_, stream, table, table->max_size_bytes());
  return table;
}

DecompressionCache::BlockPtr DecompressionCache::find_block(std::string_view stream,
                                                            uint64_t stored_offset) {
  const std::string name = name_of_block(stream, stored_offset);
  const std::lock_guard lock(mutex_);
  const BlockPtr* const found = blocks_.use(name);
  return found != nullptr ? *found : nullptr;
}

void DecompressionCache::keep_block(std::string_view stream, uint64_t stored_offset,
                                    BlockPtr block) {
  const uint64_t size_bytes = block->plain.size();
  const std::lock_guard lock(mutex_);
  put_within(kPlainBlocksBytes, blocks_, name_of_block(stream, stored_offset), std::move(block),
             size_bytes);
}

}  // namespace xlfs
