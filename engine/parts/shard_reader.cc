#include "engine/parts/shard_reader.h"

#include <cstring>

#include "engine/base/memory_budget.h"
#include "engine/drive/file_operations.h"
#include "engine/erasure/bitrot.h"
#include "engine/erasure/reed_solomon.h"

namespace xlfs {
namespace {

constexpr uint64_t kCacheBytes = share_of_memory(MemoryUse::kShardCache);
constexpr uint64_t kCacheEntryOverheadBytes = 512;
// A reader comes back for the rest of a shard soon, or not at all.
constexpr std::chrono::seconds kCacheLifetime(10);

uint64_t shard_size_in(const ShardFiles& files, uint64_t block) {
  return files.layout.shard_size(files.layout.block_size(files.size_bytes, block));
}

std::string cache_name(const ShardFiles& files, uint64_t block, int shard) {
  return concat(files.paths.front(), "/", block * kMaxDrives + shard);
}

}  // namespace

Result<void> ShardReader::read(const ShardFiles& files, uint64_t offset, std::span<char> out) {
  const uint64_t block_bytes = files.layout.block_bytes;
  while (!out.empty()) {
    const size_t count = std::min<uint64_t>(out.size(), block_bytes - offset % block_bytes);
    XLFS_TRY(read_block(files, offset / block_bytes, offset % block_bytes, out.first(count)));
    offset += count;
    out = out.subspan(count);
  }
  return {};
}

Result<void> ShardReader::read_block(const ShardFiles& files, uint64_t block, uint64_t offset,
                                     std::span<char> out) {
  const bool is_sequential =
      ahead_.continues_run(files, block * files.layout.block_bytes + offset, out.size());
  if (ahead_.read(files, block, offset, out)) return {};
  const uint64_t size = shard_size_in(files, block);
  const uint64_t end = offset + out.size();
  const auto start_of = [&](int shard) { return std::max(offset, shard * size); };
  const auto share_of = [&](int shard) {
    return out.subspan(start_of(shard) - offset,
                       std::min(end, (shard + 1) * size) - start_of(shard));
  };

  Frames frames;
  DriveMask to_copy;
  DriveMask to_fetch;
  DriveMask to_cache;
  for (auto shard = static_cast<int>(offset / size); shard * size < end; ++shard) {
    if (share_of(shard).size() == size) {
      ShardHash hash;
      if (read_without_waiting(files, block, shard, hash, share_of(shard))) continue;
    } else if (frames[shard] = find_cached(cache_name(files, block, shard)); !frames[shard]) {
      to_cache.add(shard);
      std::string frame(kHashBytes + size, '\0');
      const std::span<char> whole(frame);
      if (read_without_waiting(files, block, shard, whole.first(kHashBytes),
                               whole.subspan(kHashBytes))) {
        frames[shard] = std::make_shared<const std::string>(std::move(frame));
      }
    }
    to_copy.add(shard);
    if (!frames[shard]) to_fetch.add(shard);
  }

  if (!to_fetch.empty()) {
    if (is_sequential) ahead_.start_after(files, block);
    fetch(files, block, to_fetch, frames);
  }
  const DriveMask failed = to_fetch.where([&](int shard) { return frames[shard] == nullptr; });
  if (!failed.empty()) XLFS_TRY(rebuild(files, block, failed, frames));

  for (const int shard : to_copy) {
    const std::span<char> share = share_of(shard);
    std::memcpy(share.data(), frames[shard]->data() + kHashBytes + start_of(shard) % size,
                share.size());
    if (to_cache.has(shard)) cache(cache_name(files, block, shard), frames[shard]);
  }
  return {};
}

bool ShardReader::read_without_waiting(const ShardFiles& files, uint64_t block, int shard,
                                       std::span<char> hash, std::span<char> out) {
  const int position = files.layout.position_of(shard);
  if (!drives_.reachable().has(position)) return false;
  const auto count =
      drives_.drive(position).read(files.paths.front(), files.layout.file_offset(block),
                                   std::array{hash, out}, Drive::Wait::kNever);
  return count && *count == hash.size() + out.size() &&
         view_of(hash_shard({out.data(), out.size()})) ==
             std::string_view(hash.data(), hash.size());
}

void ShardReader::fetch(const ShardFiles& files, uint64_t block, DriveMask shards, Frames& frames) {
  const Layout& layout = files.layout;
  const DriveMask positions = layout.positions_of(shards);
  const uint64_t size = shard_size_in(files, block);
  auto read = drives_.gather<std::string>(
      positions & drives_.reachable(), [files, block, size](Drive& drive, int) {
        return at_any_path(files.paths, [&](const std::string& path) -> Result<std::string> {
          std::string frame =
              XLFS_TRY(read_range(drive, path, files.layout.file_offset(block), kHashBytes + size));
          if (is_sound_frame(frame, size)) return frame;
          return Error(ErrorCode::kCorrupt, "bad shard");
        });
      });
  for (const int position : read.succeeded) {
    frames[layout.shard_at[position]] =
        std::make_shared<const std::string>(std::move(*read.values[position]));
  }
  // A drive that is healing is expected to lack shards.
  const DriveMask damaged = (positions - read.succeeded) & drives_.online() & drives_.current();
  if (!damaged.empty() && !files.object_path.empty()) report_damage_(files.object_path);
}

Result<void> ShardReader::rebuild(const ShardFiles& files, uint64_t block, DriveMask failed,
                                  Frames& frames) {
  const Layout& layout = files.layout;
  const DriveMask all_shards = DriveMask::all(layout.drives());
  for (DriveMask untried = all_shards - failed;;) {
    const DriveMask held = all_shards.where([&](int shard) { return frames[shard] != nullptr; });
    if (held.count() >= layout.data) break;
    const DriveMask next = (untried - held).take(layout.data - held.count());
    if (next.empty()) {
      const bool all_asked = drives_.reachable() == drives_.all();
      return Error(all_asked ? ErrorCode::kCorrupt : ErrorCode::kNoQuorum,
                   concat("block ", block, " of ", files.paths.front(), " has ", held.count(),
                          " good shards and needs ", layout.data, "; ",
                          all_asked ? "restore it from a peer or a backup"
                                    : "reconnect the missing drives"));
    }
    fetch(files, block, next, frames);
    untried = untried - next;
  }

  std::array<std::string_view, kMaxDrives> shards{};
  for (int shard = 0; shard < layout.drives(); ++shard) {
    if (frames[shard]) shards[shard] = std::string_view(*frames[shard]).substr(kHashBytes);
  }
  const uint64_t size = shard_size_in(files, block);
  const std::string bytes = decode_block(layout, size * layout.data, shards);
  for (int shard = 0; shard < layout.data; ++shard) {
    if (frames[shard]) continue;
    std::string frame(kHashBytes, '\0');
    frame.append(bytes, shard * size, size);
    frames[shard] = std::make_shared<const std::string>(std::move(frame));
  }
  return {};
}

ShardReader::SharedFrame ShardReader::find_cached(const std::string& name) {
  const std::lock_guard lock(mutex_);
  CachedFrame* const found = recent_.use(name);
  if (found == nullptr) return nullptr;
  found->used_at = steady_now();
  return found->frame;
}

void ShardReader::cache(std::string name, SharedFrame frame) {
  const uint64_t cost = name.size() + frame->size() + kCacheEntryOverheadBytes;
  const SteadyTime now = steady_now();
  const std::lock_guard lock(mutex_);
  if (recent_.contains(name)) return;
  recent_.put(std::move(name), {std::move(frame), now}, cost);
  while (recent_.size() > 0 &&
         (recent_.cost() > kCacheBytes || recent_.begin()->value.used_at < now - kCacheLifetime)) {
    recent_.erase(recent_.begin());
  }
}

}  // namespace xlfs
