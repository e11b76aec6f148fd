#include "engine/drive/drive_health.h"

#include "engine/base/codec.h"
#include "engine/drive/checked_file.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"

namespace xlfs {
namespace {

constexpr std::string_view kFaultsKind = "FALT";
constexpr size_t kMaxDamagedFilesRemembered = 10'000;
// A slow drive gets no reads, so its average is forgotten after a while, and it is tried again.
constexpr std::chrono::seconds kReadTimeLifetime(10);
// Each read makes up this fraction of the average.
constexpr int kReadTimeWeight = 4;

std::string name_of_contents(const FileStatus& file) {
  return concat(file.inode, " ", file.modified_ns);
}

}  // namespace

std::string DriveFaults::encode() const {
  return Encoder().number(io_errors).number(bad_checksums).time(last_at).take();
}

std::optional<DriveFaults> DriveFaults::decode(std::string_view bytes) {
  Decoder in(bytes);
  const DriveFaults faults{in.number(), in.number(), in.time()};
  return in.ok() ? std::optional(faults) : std::nullopt;
}

DriveFaults DriveHealth::faults() const {
  const std::lock_guard lock(mutex_);
  return faults_;
}

void DriveHealth::note_io_error() {
  const std::lock_guard lock(mutex_);
  ++faults_.io_errors;
  faults_.last_at = Clock().now();
}

void DriveHealth::note_bad_checksum(const FileStatus& file) {
  const std::lock_guard lock(mutex_);
  if (damaged_files_.size() == kMaxDamagedFilesRemembered) damaged_files_.clear();
  if (!damaged_files_.insert(name_of_contents(file)).second) return;
  ++faults_.bad_checksums;
  faults_.last_at = Clock().now();
}

bool DriveHealth::has_record_to_keep(uint64_t admission) const {
  const std::lock_guard lock(mutex_);
  return admission_ != admission || saved_ != faults_;
}

Result<void> DriveHealth::load_record(Drive& drive, uint64_t admission) {
  // A disk that replaces another is given a new format.json.
  const std::string disk =
      name_of_contents(XLFS_TRY(drive.stat(paths::kFormatJson, Drive::Wait::kAllowed)));
  const auto bytes = read_twin_file(drive, paths::kFaults, kFaultsKind);
  if (!bytes && !is_absent(bytes.error()) && !bytes.is(ErrorCode::kCorrupt)) return bytes.error();
  const DriveFaults stored = DriveFaults::decode(bytes ? *bytes : "").value_or(DriveFaults());

  const std::lock_guard lock(mutex_);
  admission_ = admission;
  const DriveFaults expected = std::exchange(saved_, stored);
  const bool lacks_its_record = !bytes && expected != DriveFaults();
  if (disk == disk_ && !lacks_its_record) return {};
  // What was counted before the first load happened to this very disk.
  const DriveFaults early = std::exchange(disk_, disk).empty() ? faults_ : DriveFaults();
  faults_ = {stored.io_errors + early.io_errors, stored.bad_checksums + early.bad_checksums,
             std::max(stored.last_at, early.last_at)};
  return {};
}

Result<void> DriveHealth::keep_record(Drive& drive, uint64_t admission) {
  std::unique_lock lock(mutex_);
  if (admission_ != admission) {
    lock.unlock();
    XLFS_TRY(load_record(drive, admission));
    lock.lock();
  }
  if (saved_ == faults_) return {};
  const DriveFaults counted = faults_;
  lock.unlock();
  XLFS_TRY(write_twin_file(drive, paths::kFaults, kFaultsKind, counted.encode()));
  lock.lock();
  saved_ = counted;
  return {};
}

void DriveHealth::note_read_time(std::chrono::nanoseconds time) {
  const SteadyTime now = steady_now();
  const std::lock_guard lock(mutex_);
  if (!read_at_ || now - *read_at_ > kReadTimeLifetime) read_time_ = {};
  read_time_ += (time - read_time_) / kReadTimeWeight;
  read_at_ = now;
}

std::optional<std::chrono::nanoseconds> DriveHealth::read_time() const {
  const std::lock_guard lock(mutex_);
  if (!read_at_ || steady_now() - *read_at_ > kReadTimeLifetime) return std::nullopt;
  return read_time_;
}

}  // namespace xlfs
