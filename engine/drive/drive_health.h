#pragma once

#include <mutex>
#include <optional>
#include <unordered_set>

#include "engine/base/clock.h"
#include "engine/drive/drive.h"

namespace xlfs {

// What has gone wrong on one disk since it joined the site.
struct DriveFaults {
  // Calls that the disk failed, or did not answer.
  uint64_t io_errors = 0;
  // Files whose bytes did not match their checksums.
  uint64_t bad_checksums = 0;
  // The epoch if there has been no fault.
  Timestamp last_at;

  std::string encode() const;
  static std::optional<DriveFaults> decode(std::string_view bytes);

  friend bool operator==(const DriveFaults&, const DriveFaults&) = default;
};

// Counts the faults of one drive, and measures how long its reads take. Thread-safe.
//
// The counts are kept in a file on the drive itself. So they outlast a restart, follow the disk to
// another path, and start from zero on a new disk.
class DriveHealth {
 public:
  DriveFaults faults() const;
  void note_io_error();
  // A file that stays damaged is found again and again, and counts only once.
  void note_bad_checksum(const FileStatus& file);

  // Whether keep_record() has anything to do. `admission` changes whenever the drive comes online.
  bool has_record_to_keep(uint64_t admission) const;
  // Loads the counts of a drive that has come online, and saves those that have changed.
  Result<void> keep_record(Drive& drive, uint64_t admission);

  void note_read_time(std::chrono::nanoseconds time);
  // A moving average. Empty if the drive has not been read lately.
  std::optional<std::chrono::nanoseconds> read_time() const;

 private:
  Result<void> load_record(Drive& drive, uint64_t admission);

  mutable std::mutex mutex_;
  DriveFaults faults_;
  DriveFaults saved_;
  std::unordered_set<std::string> damaged_files_;
  // The admission at which the record was last loaded, and the disk that it was loaded from.
  std::optional<uint64_t> admission_;
  std::string disk_;
  std::chrono::nanoseconds read_time_{};
  std::optional<SteadyTime> read_at_;
};

}  // namespace xlfs
