#include "engine/parts/shard_checks.h"

#include "engine/drive/direct_memory.h"
#include "engine/drive/file_operations.h"
#include "engine/erasure/bitrot.h"
#include "engine/erasure/reed_solomon.h"

namespace xlfs {
namespace {

// Each drive reads about this much at a time, which is long enough to be worth a seek.
constexpr uint64_t kVerifiedStretchBytes = 2 * kMiB;

uint64_t end_of_blocks(const ShardFiles& files, uint64_t end) {
  return std::min(files.layout.file_offset(end), files.layout.file_size(files.size_bytes));
}

Result<bool> are_sound_blocks(Drive& drive, const ShardFiles& files, uint64_t first, uint64_t end) {
  const Layout& layout = files.layout;
  const uint64_t start = layout.file_offset(first) / kDirectAlignment * kDirectAlignment;
  const uint64_t wanted = end_of_blocks(files, end) - start;
  const DirectMemory memory(align_for_direct(wanted));
  const std::span<char> buffer(memory.data(), align_for_direct(wanted));
  if (XLFS_TRY(drive.read_direct(files.paths.front(), start, buffer)) < wanted) return false;
  for (uint64_t block = first; block < end; ++block) {
    const uint64_t size = layout.shard_size(layout.block_size(files.size_bytes, block));
    const char* const frame = memory.data() + (layout.file_offset(block) - start);
    if (!is_sound_frame({frame, kHashBytes + size}, size)) return false;
  }
  return true;
}

}  // namespace

Result<ShardVerdicts> verify_shards(DriveSet& drives, DriveMask among, const ShardFiles& files,
                                    const ReadObserver& on_read) {
  const Layout& layout = files.layout;
  const uint64_t blocks = layout.block_count(files.size_bytes);
  const uint64_t step = std::max<uint64_t>(kVerifiedStretchBytes / layout.file_offset(1), 1);
  ShardVerdicts verdicts{among};
  for (uint64_t first = 0; first < blocks && !verdicts.sound.empty(); first += step) {
    const uint64_t end = std::min(first + step, blocks);
    const auto found = drives.gather<bool>(verdicts.sound, [files, first, end](Drive& drive, int) {
      return are_sound_blocks(drive, files, first, end);
    });
    verdicts.sound = found.succeeded.where([&](int position) { return *found.values[position]; });
    verdicts.rotten = verdicts.rotten | (found.succeeded - verdicts.sound);
    XLFS_TRY(
        on_read((end_of_blocks(files, end) - layout.file_offset(first)) * found.succeeded.count()));
  }
  return verdicts;
}

Evidence weigh_block(DriveSet& drives, const ShardFiles& files, uint64_t block,
                     std::string_view bytes) {
  const Layout& layout = files.layout;
  const uint64_t size = layout.shard_size(bytes.size());
  const auto found =
      drives.gather<std::string>(drives.reachable(), [files, block, size](Drive& drive, int) {
        return at_any_path(files.paths, [&](const std::string& path) {
          return read_range(drive, path, files.layout.file_offset(block), kHashBytes + size);
        });
      });
  int matches = 0;
  for (const int position : found.succeeded) {
    const std::string_view stored = *found.values[position];
    const std::string claimed = encode_shard_file(layout, position, bytes);
    if (stored != claimed && is_sound_frame(stored, size)) return Evidence::kContradicts;
    const std::string_view frame = claimed;
    if (stored.starts_with(frame.substr(0, kHashBytes)) ||
        stored.ends_with(frame.substr(kHashBytes)))
      ++matches;
  }
  return matches >= layout.data ? Evidence::kConfirms : Evidence::kNone;
}

}  // namespace xlfs
