#include "engine/parts/shard_writer.h"

#include <cstring>
#include <mutex>

#include "engine/base/memory_budget.h"
#include "engine/drive/ballast.h"
#include "engine/drive/direct_memory.h"
#include "engine/erasure/bitrot.h"
#include "engine/erasure/reed_solomon.h"

namespace xlfs {

namespace {

// A shorter run of zeros is not worth another write.
constexpr size_t kLeastSkippedBytes = 8 * kDirectAlignment;

// Writes `bytes` to a new file, but leaves long runs of zero pages as holes in it. The last page is
// always written, since it gives the file its size.
Result<void> write_sparsely(DriveFile& file, uint64_t offset, std::string_view bytes,
                            bool is_direct) {
  static constexpr std::array<char, kDirectAlignment> kZeroPage{};
  const auto write = [&](size_t first, size_t last) {
    const std::string_view piece = bytes.substr(first, last - first);
    return is_direct ? file.write_direct(offset + first, piece)
                     : file.write(offset + first, {&piece, 1});
  };
  size_t unwritten = 0;
  for (size_t at = 0; at < bytes.size(); at += kDirectAlignment) {
    const size_t zeros_from = at;
    while (at + kDirectAlignment < bytes.size() &&
           std::memcmp(bytes.data() + at, kZeroPage.data(), kDirectAlignment) == 0)
      at += kDirectAlignment;
    if (at - zeros_from < kLeastSkippedBytes) continue;
    if (zeros_from > unwritten) XLFS_TRY(write(unwritten, zeros_from));
    unwritten = at;
  }
  return write(unwritten, bytes.size());
}

}  // namespace

// The memory for one block's frames, with a stride for each drive. The last job to end frees it.
class ShardWriter::Frames {
 public:
  Frames(size_t stride, int drives, bool is_whole_block, MemoryLease lease)
      : stride_(stride),
        reused_bytes_(is_whole_block ? stride * drives : 0),
        lease_(std::move(lease)) {
    std::unique_lock lock(spares().mutex);
    auto spare = spares().by_size.extract(reused_bytes_);
    lock.unlock();
    memory_ = spare ? std::move(spare.mapped()) : std::make_unique<DirectMemory>(stride * drives);
  }
  ~Frames() {
    const std::lock_guard lock(spares().mutex);
    if (reused_bytes_ != 0) spares().by_size.emplace(reused_bytes_, std::move(memory_));
    if (spares().by_size.size() > kMaxSpares) spares().by_size.erase(spares().by_size.begin());
  }

  char* of(int position) const { return memory_->data() + stride_ * position; }

 private:
  static constexpr size_t kMaxSpares = 8;

  // Fresh pages for each block would cost more than encoding it.
  struct Spares {
    std::mutex mutex;
    std::multimap<size_t, std::unique_ptr<DirectMemory>> by_size;
  };
  static Spares& spares() {
    static auto* const kSpares = new Spares;
    return *kSpares;
  }

  const size_t stride_;
  const size_t reused_bytes_;
  const MemoryLease lease_;
  std::unique_ptr<DirectMemory> memory_;
};

// The memory in which one block is prepared.
struct ShardWriter::Room {
  // Whether the writer must wait for the drives before it goes on to the next block.
  bool waits = false;
  MemoryLease coding;
  std::shared_ptr<const Frames> frames;
};

ShardWriter::ShardWriter(DriveSet& drives, const Layout& layout, std::string path,
                         DriveMask targets, bool may_drop_ballast)
    : drives_(drives),
      layout_(layout),
      path_(std::move(path)),
      may_drop_ballast_(may_drop_ballast),
      targets_(targets) {}

void ShardWriter::drop_failed(const Outcomes& outcomes) {
  drives_.set_offline_unless_full(outcomes);
  for (const auto& [position, error] : outcomes.failures) {
    failure_ = error;
    targets_.remove(position);
  }
}

void ShardWriter::collect(int position) {
  if (const auto call = std::exchange(calls_[position], nullptr)) drop_failed(drives_.wait(*call));
}

void ShardWriter::collect_all() {
  for (const int position : drives_.all()) collect(position);
  written_bytes_ = taken_bytes_;
}

void ShardWriter::start_write(int position, const std::shared_ptr<const Frames>& frames,
                              size_t shard_bytes, bool is_whole_block) {
  char* const start = frames->of(position);
  const size_t lead = last_pages_[position].copy(start, kDirectAlignment);
  std::memcpy(start + lead, hash_shard({start + lead + kHashBytes, shard_bytes}).data(),
              kHashBytes);
  const size_t filled = shard_bytes == 0 ? 0 : lead + kHashBytes + shard_bytes;
  const std::string_view bytes(start, is_whole_block ? align_for_direct(filled) : filled);
  std::memset(start + filled, 0, bytes.size() - filled);
  last_pages_[position].assign(start + filled - filled % kDirectAlignment, start + filled);
  collect(position);
  if (!targets_.has(position)) return;
  padded_bytes_ = std::max(padded_bytes_, offset_ - lead + bytes.size());

  // The Call keeps the job until it is collected, so the job takes the frames out when it runs.
  const auto job = [held = std::make_shared<std::shared_ptr<const Frames>>(frames), path = path_,
                    how = offset_ == 0 ? Drive::Open::kCreate : Drive::Open::kExisting,
                    offset = offset_ - lead, bytes, is_whole_block,
                    may_drop = may_drop_ballast_](Drive& drive, int) {
    const std::shared_ptr<const Frames> in_use = std::move(*held);
    const auto write = [&]() -> Result<void> {
      const auto file = XLFS_TRY(drive.open(path, how));
      if (bytes.empty()) return {};
      XLFS_TRY(report_progress());
      return write_sparsely(*file, offset, bytes, is_whole_block);
    };
    return may_drop ? using_ballast(drive, write, BallastUse::kData) : write();
  };
  calls_[position] = drives_.start(DriveMask::only(position), job);
}

// Several writers keep the drives busy among them. Each then waits for its block, so that its
// caller can let go of the bytes at once.
bool ShardWriter::has_company() {
  constexpr uint64_t kLeastOtherBlocks = 3;
  static std::atomic<uint64_t> blocks_begun = 0;
  const uint64_t own = ++blocks_begun;
  const uint64_t last = std::exchange(last_block_begun_, own);
  return last != 0 && own - last > kLeastOtherBlocks;
}

ShardWriter::Room ShardWriter::make_room(size_t block_bytes) {
  targets_ = targets_ & drives_.online();
  const size_t stride = stride_of(layout_.shard_size(block_bytes));
  // A hung drive keeps the frames that it was given, with their lease. So a writer that must wait
  // for memory holds that lease itself and waits for the drives, until they finish or time out.
  auto behind = has_company()
                    ? std::nullopt
                    : MemoryLease::try_take(MemoryUse::kWriteBehind, stride * layout_.drives());
  Room room{
      .waits = !behind || !drives_.has_threads(),
      .coding = MemoryLease::await(MemoryUse::kCoding, behind ? 0 : stride * layout_.drives())};
  room.frames =
      std::make_shared<const Frames>(stride, layout_.drives(), block_bytes == layout_.block_bytes,
                                     std::move(behind).value_or(MemoryLease()));
  return room;
}

char* ShardWriter::place_of(const Room& room, int position) const {
  return room.frames->of(position) + offset_ % kDirectAlignment + kHashBytes;
}

void ShardWriter::end_block(const Room& room, size_t block_bytes) {
  written_bytes_ = taken_bytes_;
  taken_bytes_ += block_bytes;
  if (block_bytes > 0) offset_ += kHashBytes + layout_.shard_size(block_bytes);
  if (room.waits) collect_all();
}

// Each drive gets its next write as soon as that is ready, so the drives are seldom all idle.
void ShardWriter::write_block(std::string_view block) {
  const DataShards data(layout_, block);
  const bool is_whole = block.size() == layout_.block_bytes;
  const Room room = make_room(block.size());
  std::vector<char*> parity;
  for (int shard = 0; shard < layout_.drives(); ++shard) {
    const int position = layout_.position_of(shard);
    if (shard >= layout_.data) {
      parity.push_back(place_of(room, position));
    } else if (targets_.has(position)) {
      data[shard].copy(place_of(room, position), data.size());
      start_write(position, room.frames, data.size(), is_whole);
    }
  }
  encode_parity(layout_, data.size(), data.all(), layout_.data, parity);
  for (int shard = layout_.data; shard < layout_.drives(); ++shard) {
    const int position = layout_.position_of(shard);
    if (targets_.has(position)) start_write(position, room.frames, data.size(), is_whole);
  }
  end_block(room, block.size());
}

bool ShardWriter::rebuild_block(const std::string& source_path, DriveMask sources,
                                size_t block_bytes) {
  const size_t size = layout_.shard_size(block_bytes);
  const Room room = make_room(block_bytes);
  const auto read = [frames = room.frames, source_path, offset = offset_, size](Drive& drive,
                                                                                int position) {
    return read_frame_direct(drive, source_path, offset, size, frames->of(position));
  };
  if (drives_.run(sources, read).succeeded != sources) return false;

  std::array<std::string_view, kMaxDrives> held{};
  std::array<char*, kMaxDrives> wanted{};
  for (const int position : sources)
    held[layout_.shard_at[position]] = {place_of(room, position), size};
  for (const int position : targets_) wanted[layout_.shard_at[position]] = place_of(room, position);
  compute_shards(layout_, size, held, wanted);
  for (const int position : DriveMask(targets_))
    start_write(position, room.frames, size, block_bytes == layout_.block_bytes);
  end_block(room, block_bytes);
  return true;
}

void ShardWriter::finish() {
  collect_all();
  if (padded_bytes_ <= offset_) return;
  drop_failed(
      drives_.run(targets_, [path = path_, size = offset_](Drive& drive, int) -> Result<void> {
        return XLFS_TRY(drive.open(path, Drive::Open::kExisting))->truncate(size);
      }));
}

Result<void> ShardWriter::copy(const Part& part) {
  return write_blocks(part, [](size_t) { return false; });
}

// Once a source has failed, the part's own reads take over, since they try every drive.
Result<void> ShardWriter::rebuild(const Part& part, const ShardFiles& files, DriveMask sources) {
  sources = drives_.preferred(sources - targets_, layout_.data, random_u64());
  bool are_sound = sources.count() == layout_.data;
  return write_blocks(part, [&](size_t block_bytes) {
    return are_sound = are_sound && rebuild_block(files.paths.front(), sources, block_bytes);
  });
}

// `shortcut` gets each block's size, and gives true if it has written that block itself.
Result<void> ShardWriter::write_blocks(const Part& part,
                                       const std::function<bool(size_t)>& shortcut) {
  const uint64_t size = part.size_bytes();
  if (size == 0) write_block({});
  std::string block;
  Result<void> read;
  for (uint64_t index = 0; index < layout_.block_count(size) && read && !targets_.empty();
       ++index) {
    if (shortcut(layout_.block_size(size, index))) continue;
    block.resize(layout_.block_size(size, index));
    read = part.read(index * layout_.block_bytes, block);
    if (read) write_block(block);
  }
  finish();
  return read;
}

}  // namespace xlfs
