#include "engine/parts/read_ahead.h"

#include <xxhash.h>

#include "engine/drive/direct_memory.h"
#include "engine/erasure/bitrot.h"
#include "engine/erasure/reed_solomon.h"

namespace xlfs {
namespace {

constexpr uint64_t kBlocksAhead = 6;
// The limit for all readers together, who get equal shares.
constexpr size_t kMaxBlocksAhead = 48;
// With a smaller share, a reader would often have passed a block before it was started. So many
// readers keep the drives busy in any case.
constexpr uint64_t kLeastBlocksAhead = 3;
// A block that is still unread after this long gives up its buffer.
constexpr std::chrono::seconds kAbandonedAfter(2);

}  // namespace

// Memory for the blocks. The last buffer freed is used first, so unneeded ones are never touched.
class ReadAhead::Buffers {
 public:
  Buffers() {
    for (size_t i = kMaxBlocksAhead; i-- > 0;) free_.push_back(memory_.data() + i * kBufferBytes);
  }

  // Null if all are in use.
  char* take() {
    const std::lock_guard lock(mutex_);
    if (free_.empty()) return nullptr;
    char* const buffer = free_.back();
    free_.pop_back();
    return buffer;
  }

  void give(char* buffer) {
    const std::lock_guard lock(mutex_);
    free_.push_back(buffer);
  }

 private:
  static constexpr size_t kBufferBytes =
      kBlockBytes + kMaxDrives * (stride_of(0) + kDirectAlignment);

  const DirectMemory memory_{kMaxBlocksAhead * kBufferBytes};
  std::mutex mutex_;
  std::vector<char*> free_;
};

// One block, shared with the drives' jobs. Each job fills only the stride of its own shard.
struct ReadAhead::Block {
  Block(std::shared_ptr<Buffers> from, char* taken, const Layout& cut, uint64_t part_bytes,
        uint64_t index, DriveMask chosen)
      : pool(std::move(from)),
        buffer(taken),
        layout(cut),
        shards(chosen),
        size_bytes(layout.block_size(part_bytes, index)),
        shard_bytes(layout.shard_size(size_bytes)),
        file_offset(layout.file_offset(index)) {}
  Block(const Block&) = delete;
  ~Block() { pool->give(buffer); }

  char* stride(int shard) const {
    return buffer + (shards & DriveMask::all(shard)).count() * stride_of(shard_bytes);
  }
  std::string_view frame(int shard) const {
    return {stride(shard) + file_offset % kDirectAlignment, kHashBytes + shard_bytes};
  }

  // Call this only once all the shards are filled.
  std::string_view data_shard(int shard) const {
    if (shards.has(shard)) return frame(shard).substr(kHashBytes);
    std::call_once(is_decoded, [this] {
      std::array<std::string_view, kMaxDrives> held{};
      for (const int one : shards) held[one] = frame(one).substr(kHashBytes);
      decoded = decode_block(layout, shard_bytes * layout.data, held);
    });
    return std::string_view(decoded).substr(shard * shard_bytes, shard_bytes);
  }

  const std::shared_ptr<Buffers> pool;
  char* const buffer;
  const Layout layout;
  // The shards that are read, which are as many as the block has data shards.
  const DriveMask shards;
  const uint64_t size_bytes;
  const uint64_t shard_bytes;
  const uint64_t file_offset;
  mutable std::once_flag is_decoded;
  mutable std::string decoded;
};

ReadAhead::ReadAhead(DriveSet& drives) : drives_(drives), buffers_(std::make_shared<Buffers>()) {}

bool ReadAhead::continues_run(const ShardFiles& files, uint64_t offset, uint64_t size_bytes) {
  const auto hash_at = [&path = files.paths.front()](uint64_t place) {
    return XXH3_64bits_withSeed(path.data(), path.size(), place);
  };
  const uint64_t start = hash_at(offset);
  const uint64_t end = hash_at(offset + size_bytes);
  const bool continues = run_ends_[start % run_ends_.size()] == start;
  run_ends_[end % run_ends_.size()] = end;
  return continues;
}

void ReadAhead::start_at(const ShardFiles& files, uint64_t block, uint64_t offset) {
  const std::lock_guard lock(mutex_);
  if (offset == 0) start(files, block);
  start_after(files, block);
}

ReadAhead::Place ReadAhead::place_of(const ShardFiles& files, uint64_t block) {
  const uint64_t count = files.layout.block_count(files.size_bytes);
  return block < count ? Place{files.paths.front(), block} : Place{files.next_path, block - count};
}

void ReadAhead::start_after(const ShardFiles& files, uint64_t block) {
  // The entries are sorted by path, and a reader has entries of one path, or briefly of two.
  uint64_t readers = 1;
  const std::string* last_path = nullptr;
  for (const auto& [place, entry] : entries_) {
    const std::string& path = place.first;
    const bool is_own = path == files.paths.front() || path == files.next_path;
    if (!is_own && (last_path == nullptr || *last_path != path)) ++readers;
    last_path = &path;
  }
  const uint64_t share = kMaxBlocksAhead / readers;
  if (share <= kLeastBlocksAhead) return;
  const uint64_t last = block + std::min(share - 1, kBlocksAhead);
  // A block before the furthest one that has no entry has been read already.
  uint64_t furthest = last;
  while (furthest > block && !entries_.contains(place_of(files, furthest))) --furthest;
  while (furthest < last) start(files, ++furthest);
}

void ReadAhead::start(const ShardFiles& files, uint64_t block) {
  const Layout& layout = files.layout;
  Place place = place_of(files, block);
  const uint64_t part_bytes = place.second == block ? files.size_bytes : files.next_size_bytes;
  if (place.second >= layout.block_count(part_bytes) || layout.block_bytes > kBlockBytes) return;
  if (entries_.contains(place)) return;
  // A drive that is healing may lack the file, so it comes after those that are up to date.
  DriveMask shards;
  for (const DriveMask positions : {drives_.current() - drives_.slow(), drives_.reachable()})
    shards = shards | (layout.shards_at(positions) - shards).take(layout.data - shards.count());
  if (shards.count() < layout.data) return;

  const auto now = steady_now();
  std::erase_if(entries_,
                [now](const auto& old) { return old.second.started_at < now - kAbandonedAfter; });
  char* const buffer = buffers_->take();
  if (buffer == nullptr) return;
  const auto fresh =
      std::make_shared<const Block>(buffers_, buffer, layout, part_bytes, place.second, shards);
  auto call = drives_.start_read(
      layout.positions_of(shards), [fresh, path = place.first](Drive& drive, int position) {
        return read_frame_direct(drive, path, fresh->file_offset, fresh->shard_bytes,
                                 fresh->stride(fresh->layout.shard_at[position]));
      });
  entries_.emplace(std::move(place), Entry{fresh, std::move(call), now});
}

bool ReadAhead::lend(const ShardFiles& files, uint64_t block, uint64_t offset, uint64_t size_bytes,
                     ReadPieces& out) {
  std::unique_lock lock(mutex_);
  if (entries_.empty()) return false;
  const auto found = entries_.find({files.paths.front(), block});
  if (found == entries_.end()) return false;
  const Entry entry = found->second;
  const Block& ahead = *entry.block;
  // A staged file grows, so the block may have been read for a shorter or longer part of that file.
  if (ahead.size_bytes != files.layout.block_size(files.size_bytes, block)) return false;
  if ((found->second.used_bytes += size_bytes) >= ahead.size_bytes) entries_.erase(found);
  if (entry.used_bytes == 0) start_after(files, block);
  lock.unlock();

  Outcomes outcomes = drives_.wait_briefly(*entry.call);
  // If all the drives are late, they are only busy, and more reads would not help.
  const bool has_spare = drives_.reachable().count() > ahead.layout.data;
  if (!has_spare || (outcomes.succeeded.empty() && ahead.layout.data > 1 &&
                     (ahead.layout.positions_of(ahead.shards) & drives_.slow()).empty()))
    outcomes = drives_.wait(*entry.call);
  if (outcomes.succeeded.count() < ahead.layout.data) {
    // The rest of the block is not to wait for the same drive again.
    lock.lock();
    entries_.erase({files.paths.front(), block});
    return false;
  }
  for (const uint64_t end = offset + size_bytes; offset < end; offset += out.pieces.back().size()) {
    const std::string_view shard = ahead.data_shard(static_cast<int>(offset / ahead.shard_bytes));
    out.pieces.push_back(shard.substr(offset % ahead.shard_bytes, end - offset));
  }
  out.lenders.push_back(entry.block);
  return true;
}

}  // namespace xlfs
