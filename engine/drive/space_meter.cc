#include "engine/drive/space_meter.h"

#include <algorithm>

#include "engine/drive/ballast.h"

namespace xlfs {
namespace {

// An object takes a directory and an xl.meta, of a block each.
constexpr uint64_t kBytesPerObject = 8 * kKiB;
constexpr uint64_t kFilesPerObject = 2;

uint64_t minus(uint64_t a, uint64_t b) {
  return a > b ? a - b : 0;
}

}  // namespace

void SpaceMeter::measure() {
  const auto found = drives_.gather<DriveSpace>(drives_.reachable(),
                                                [](Drive& drive, int) { return drive.space(); });
  for (const int position : found.succeeded) {
    const std::lock_guard lock(mutex_);
    spaces_[position] = *found.values[position];
  }
}

uint64_t SpaceMeter::sharers_of(int position) const {
  const uint64_t file_system = spaces_[position].file_system;
  const auto shares = [&](int other) { return spaces_[other].file_system == file_system; };
  return (drives_.online() | DriveMask::only(position)).where(shares).count();
}

void SpaceMeter::note_written(Need written) {
  const std::lock_guard lock(mutex_);
  for (const int position : drives_.online()) {
    DriveSpace& space = spaces_[position];
    const uint64_t sharers = sharers_of(position);
    space.free_bytes = minus(space.free_bytes, written.bytes * sharers);
    space.free_files = minus(space.free_files, written.files * sharers);
  }
}

SpaceMeter::Need SpaceMeter::need_for(uint64_t bytes, uint64_t objects) const {
  const uint64_t data_bytes = bytes / drives_.data_shards();
  return {data_bytes + objects * kBytesPerObject, objects * kFilesPerObject, data_bytes};
}

DriveMask SpaceMeter::with_room(Need need, UseReserve use_reserve) const {
  const std::lock_guard lock(mutex_);
  return drives_.online().where([&](int position) {
    const DriveSpace& space = spaces_[position];
    const Reserve kept = use_reserve == UseReserve::kYes ? Reserve() : reserve_of(space);
    const uint64_t sharers = sharers_of(position);
    const bool has_bytes = minus(space.free_bytes, kept.bytes) / sharers >= need.bytes;
    const bool has_files = minus(space.free_files, kept.files) / sharers >= need.files;
    return (has_bytes || space.total_bytes == 0) && (has_files || space.total_files == 0);
  });
}

Result<void> SpaceMeter::check(Need need, UseReserve use_reserve) const {
  const DriveMask roomy = with_room(need, use_reserve);
  if (roomy.count() >= drives_.write_quorum()) return {};
  XLFS_TRY(drives_.check_write_quorum(drives_.online()));
  const Error full{
      ErrorCode::kNoSpace,
      "no space left: the drives are out of bytes or inodes; delete files, or purge old versions"};
  const auto now = steady_now();
  const std::lock_guard lock(mutex_);
  if (now >= next_complaint_) {
    next_complaint_ = now + 1min;
    logger_.error(full.message);
  }
  return full;
}

DriveSpace SpaceMeter::space_of(int position) const {
  const std::lock_guard lock(mutex_);
  return spaces_[position];
}

Capacity SpaceMeter::capacity(std::span<const uint64_t> neighbours) const {
  constexpr uint64_t kUnlimitedFiles = uint64_t{1} << 32;
  const std::lock_guard lock(mutex_);
  std::optional<Capacity> least;
  const auto data = static_cast<uint64_t>(drives_.data_shards());
  for (const int position : drives_.online().empty() ? drives_.reachable() : drives_.online()) {
    const DriveSpace& space = spaces_[position];
    const Reserve kept = reserve_of(space);
    const uint64_t sharers =
        sharers_of(position) + std::ranges::count(neighbours, space.file_system);
    const auto bytes = [&](uint64_t count) { return minus(count, kept.bytes) / sharers * data; };
    const auto files = [&](uint64_t count) {
      if (space.total_files == 0) return kUnlimitedFiles;
      return minus(count, kept.files) / sharers / kFilesPerObject;
    };
    const Capacity own{bytes(space.total_bytes), bytes(space.free_bytes), files(space.total_files),
                       files(space.free_files)};
    const Capacity other = least.value_or(own);
    least = {
        std::min(own.total_bytes, other.total_bytes), std::min(own.free_bytes, other.free_bytes),
        std::min(own.total_files, other.total_files), std::min(own.free_files, other.free_files)};
  }
  return least.value_or(Capacity());
}

}  // namespace xlfs
