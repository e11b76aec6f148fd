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
  // Going block by block, this borrows little at a time.
  while (!out.empty()) {
    const size_t count = std::min<uint64_t>(out.size(), block_bytes - offset % block_bytes);
    ReadPieces result;
    XLFS_TRY(read_pieces(files, offset, out.first(count), result));
    for (const std::string_view piece : result.pieces) {
      if (piece.data() != out.data()) piece.copy(out.data(), piece.size());
      out = out.subspan(piece.size());
    }
    offset += count;
  }
  return {};
}

Result<void> ShardReader::read_pieces(const ShardFiles& files, uint64_t offset, std::span<char> out,
                                      ReadPieces& result) {
  const uint64_t block_bytes = files.layout.block_bytes;
  while (!out.empty()) {
    const size_t count = std::min<uint64_t>(out.size(), block_bytes - offset % block_bytes);
    XLFS_TRY(
        read_block(files, offset / block_bytes, offset % block_bytes, out.first(count), result));
    offset += count;
    out = out.subspan(count);
  }
  return {};
}

Result<void> ShardReader::read_block(const ShardFiles& files, uint64_t block, uint64_t offset,
                                     std::span<char> out, ReadPieces& result) {
  const bool is_sequential =
      ahead_.continues_run(files, block * files.layout.block_bytes + offset, out.size());
  if (ahead_.lend(files, block, offset, out.size(), result)) return {};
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
    if (is_sequential) {
      ahead_.start_at(files, block, offset);
      if (ahead_.lend(files, block, offset, out.size(), result)) return {};
    }
    XLFS_TRY(obtain(files, block, to_fetch, frames));
  }

  for (const int shard : to_copy) {
    const std::span<char> share = share_of(shard);
    std::memcpy(share.data(), frames[shard]->data() + kHashBytes + start_of(shard) % size,
                share.size());
    if (to_cache.has(shard)) cache(cache_name(files, block, shard), frames[shard]);
  }
  result.pieces.emplace_back(out.data(), out.size());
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

DriveMask ShardReader::fetch(const ShardFiles& files, uint64_t block, DriveMask shards,
                             bool is_patient, Frames& frames) {
  const Layout& layout = files.layout;
  const DriveMask positions = layout.positions_of(shards);
  const uint64_t size = shard_size_in(files, block);
  const auto read = std::make_shared<Frames>();
  const auto job = [files, block, size, read](Drive& drive, int position) {
    return at_any_path(files.paths, [&](const std::string& path) -> Result<void> {
      std::string frame =
          XLFS_TRY(read_range(drive, path, files.layout.file_offset(block), kHashBytes + size));
      if (!is_sound_frame(frame, size)) return Error(ErrorCode::kCorrupt, "bad shard");
      (*read)[position] = std::make_shared<const std::string>(std::move(frame));
      return {};
    });
  };
  DriveMask late = positions & drives_.reachable();
  const auto call = drives_.start_read(late, job);
  const Outcomes outcomes = is_patient ? drives_.wait(*call) : drives_.wait_briefly(*call);
  for (const int position : outcomes.succeeded) {
    frames[layout.shard_at[position]] = std::move((*read)[position]);
    late.remove(position);
  }
  for (const auto& [position, error] : outcomes.failures) late.remove(position);
  // A drive that is healing is expected to lack shards.
  const DriveMask damaged =
      (positions - outcomes.succeeded - late) & drives_.online() & drives_.current();
  if (!damaged.empty() && !files.object_path.empty()) report_damage_(files.object_path);
  return layout.shards_at(late);
}

Result<void> ShardReader::obtain(const ShardFiles& files, uint64_t block, DriveMask wanted,
                                 Frames& frames) {
  const Layout& layout = files.layout;
  const DriveMask all_shards = DriveMask::all(layout.drives());
  const auto held = [&] {
    return all_shards.where([&](int shard) { return frames[shard] != nullptr; });
  };
  // The shards that may still be had, and those of them that are to be read last.
  DriveMask untried = all_shards - held();
  DriveMask slow = layout.shards_at(drives_.slow());
  const auto read = [&](DriveMask shards) {
    const DriveMask others = (untried - shards - slow) & layout.shards_at(drives_.reachable());
    const bool is_patient = others.empty() || !(shards & slow).empty();
    const DriveMask late = fetch(files, block, shards, is_patient, frames);
    untried = (untried - shards) | late;
    slow = slow | late;
  };
  if (const DriveMask quick = wanted - slow; !quick.empty()) read(quick);
  while (!(wanted - held()).empty() && held().count() < layout.data) {
    const int lacking = layout.data - held().count();
    DriveMask next = (untried - slow).take(lacking);
    // If a slow drive must be waited for in any case, it is best asked for what is wanted.
    if (next.count() < lacking)
      next = (wanted - held() - untried).empty() ? wanted - held() : untried.take(lacking);
    if (next.empty()) {
      const bool all_asked = drives_.reachable() == drives_.all();
      return Error(all_asked ? ErrorCode::kCorrupt : ErrorCode::kNoQuorum,
                   concat("block ", block, " of ", files.paths.front(), " has ", held().count(),
                          " good shards and needs ", layout.data, "; ",
                          all_asked ? "restore it from a peer or a backup"
                                    : "reconnect the missing drives"));
    }
    read(next);
  }
  if ((wanted - held()).empty()) return {};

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
