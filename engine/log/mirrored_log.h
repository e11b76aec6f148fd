#pragma once

#include "engine/log/log_generation.h"

namespace xlfs {

struct MirroredLogOptions {
  // On each drive.
  std::string directory;
  uint64_t segment_bytes = 0;
  // Records up to this one are known to have existed, so their numbers are not used again.
  Sequence floor = 0;
  // Called when the log takes more bytes on each mirror, rather than reusing a file. May be empty.
  std::function<void(uint64_t bytes)> on_growth;
};

// A RecordLog that is mirrored on parity + 1 online drives. The commit log and the journal use it.
//
// append() queues a record in memory. publish() writes it to at least one mirror, which survives
// kill -9, and sync() writes and flushes it on all of them. The records lie in reusable segment
// files, which belong to one *generation*. When a mirror fails, the log is *renewed*: its live
// records are copied to a new generation on drives that work, and only then does the head file name
// that generation. Each opening renews the log too, so that what it found cannot change afterwards.
// Each mirror keeps as many spare segments as live ones, so that the copy can be made on drives
// that another program has filled.
class MirroredLog final : public RecordLog {
 public:
  // The drives and logger must outlive the log.
  static Result<std::unique_ptr<MirroredLog>> open(DriveSet& drives, MirroredLogOptions options,
                                                   const Logger& logger);
  // Writes nothing. Only read() may be called.
  static Result<std::unique_ptr<MirroredLog>> open_to_read(DriveSet& drives,
                                                           MirroredLogOptions options,
                                                           const Logger& logger);

  Sequence append(std::string_view record) override { return append_owned(std::string(record)); }
  Result<void> publish(Sequence last) override;
  Result<void> sync(Sequence last) override;
  Result<void> read(Sequence first, const Visitor& visit) override;
  Result<void> discard_after(Sequence last) override;
  Result<void> trim(Sequence first) override;
  Sequence last() const override;

  Sequence append_owned(std::string record);
  // The oldest record that can be read, or last() + 1.
  Sequence first();
  // Forgets the records after `last`, because their sync() failed. A crash may bring them back
  // until a later sync() succeeds. No other thread may be appending.
  void abandon_after(Sequence last);

 private:
  MirroredLog(DriveSet& drives, MirroredLogOptions options);

  Result<void> recover(const Logger& logger);
  // These need write_mutex_.
  bool needs_renewal() const;
  Result<void> write_out(bool every_mirror, Flush flush = Flush::kNo);
  void keep_spares();
  Result<void> renew(int fewest_mirrors, DriveMask full = {});
  Result<void> copy_records(LogGeneration& next, DriveMask& full);
  Result<void> survey_pools(DriveMask drives, DriveMask& full);
  Result<void> write_head(DriveMask drives, LogHead head, DriveMask& full);
  // Adds the drives that lacked space to `full`, and takes offline those that failed otherwise.
  Result<void> handle_failures(const Outcomes& outcomes, DriveMask& full);
  Outcomes flush(DriveMask drives, LogGeneration::Unflushed paths);

  DriveSet& drives_;
  const MirroredLogOptions options_;

  // Lock order: flush_mutex_, write_mutex_, queue_mutex_.
  std::mutex flush_mutex_;
  std::atomic<Sequence> durable_ = 0;

  std::mutex write_mutex_;
  SegmentPools pools_;
  std::unique_ptr<LogGeneration> generation_;
  // The mirrors that the log had before it was opened.
  DriveMask found_on_;
  uint64_t promised_ = 0;
  // How many live segments there were when the spares were last counted.
  size_t spared_segments_ = 0;
  // Whether frames may be added to this generation.
  bool appendable_ = false;
  // The admissions when this generation began. A mirror that has been away since may lack records.
  DriveSet::Admissions admissions_{};
  // The live records of the generation are those from first_ to framed_.
  Sequence first_ = 1;
  Sequence framed_ = 0;
  std::atomic<Sequence> published_ = 0;
  // Whether publish() has had work to do since the last sync().
  std::atomic<bool> has_publishers_ = false;

  mutable std::mutex queue_mutex_;
  std::vector<std::string> queue_;
  Sequence last_ = 0;
};

}  // namespace xlfs
