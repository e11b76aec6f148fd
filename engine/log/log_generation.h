#pragma once

#include <deque>
#include <map>
#include <set>

#include "engine/drive/drive_set.h"
#include "engine/drive/file_operations.h"
#include "engine/log/log_format.h"

namespace xlfs {

// The segment files of one log on one drive that hold nothing live.
class SegmentPool {
 public:
  struct File {
    uint64_t name = 0;
    // Whether the file has its full size, so that writing to it allocates nothing.
    bool prewritten = false;
  };

  size_t size() const { return free_.size(); }
  File take();
  // A name that no file has.
  uint64_t new_name() { return next_name_++; }
  void give(File file);
  // Keeps take() from making up this name.
  void note_name(uint64_t name) { next_name_ = std::max(next_name_, name + 1); }
  // Forgets the file that take() would give last, and gives its name. The pool must not be empty.
  uint64_t drop_last();

 private:
  std::deque<File> free_;
  uint64_t next_name_ = 0;
};

using SegmentPools = std::array<SegmentPool, kMaxDrives>;

// One generation of a log: the same run of frames in the segment files of each mirror. Frames wait
// in memory until they are written. Not thread-safe.
class LogGeneration {
 public:
  using Records = std::vector<std::pair<Sequence, std::string>>;
  // By position: paths to flush.
  using Unflushed = std::array<std::vector<std::string>, kMaxDrives>;

  LogGeneration(DriveSet& drives, std::string directory, SegmentPools& pools, const LogHead& head,
                DriveMask mirrors);

  const LogHead& head() const { return head_; }
  DriveMask mirrors() const { return mirrors_; }
  Sequence last() const { return last_; }
  size_t segment_count() const { return first_records_.size(); }
  uint64_t backlog_bytes(int position) const {
    return copies_[position].backlog_bytes + open_piece_.size();
  }
  std::set<uint64_t> file_names(int position) const;

  // For a generation found on the drives: call adopt_file() for each of its files, then find_end().
  void adopt_file(int position, uint64_t segment, SegmentPool::File file);
  void find_end();

  // Records which of a drive's files really exist at full size, before they are recycled.
  void correct_files(int position, const std::set<uint64_t>& prewritten);

  void add(std::string_view record);
  // Writes the backlogs of these mirrors. A mirror where that fails keeps its backlog.
  // With Flush::kYes, a mirror that has nothing else to flush is flushed by the same job.
  Outcomes write(DriveMask drives, Flush flush = Flush::kNo);
  // The paths that were written since the last call.
  Unflushed take_unflushed();
  // How many segments begun since the last call had no file to reuse.
  uint64_t take_new_segment_count() { return std::exchange(new_segments_, 0); }

  // Gives at least one record, from `first` on. Each frame comes from any mirror that has it.
  Result<Records> read_from(Sequence first);

  // The head as it would be without the segments that hold only records before `first`.
  LogHead head_from(Sequence first) const;
  // Recycles the segments that `head`, from head_from(), leaves out. That head must be durable.
  void advance_head(const LogHead& head);
  void recycle_all();

 private:
  struct Piece {
    uint64_t segment = 0;
    uint64_t offset = 0;
    std::shared_ptr<const std::string> bytes;
  };

  struct OpenSegment;
  struct FileWrite;

  struct Copy {
    // The file last written. The drive's job shares it, since the job may outlive the call.
    std::shared_ptr<OpenSegment> open;
    std::map<uint64_t, SegmentPool::File> files;
    std::vector<Piece> backlog;
    uint64_t backlog_bytes = 0;
    std::vector<std::string> unflushed;
  };

  std::string path_of(SegmentPool::File file) const;
  void begin_segment(Sequence first_whole_record);
  void close_piece();
  std::string image_of(int position, uint64_t segment);
  // Stops at a missing frame, or when `visit` gives false. True if it reached the segment's end.
  bool visit_frames(uint64_t segment, const std::function<bool(const Frame&)>& visit);

  DriveSet& drives_;
  const std::string directory_;
  SegmentPools& pools_;
  LogHead head_;
  DriveMask mirrors_;
  std::array<Copy, kMaxDrives> copies_;
  // For each segment from the head's first: the first record that starts in it or later.
  std::deque<Sequence> first_records_;
  Sequence last_;
  // The frames that end at `offset_` in the last segment, and are in no backlog yet.
  std::string open_piece_;
  uint64_t new_segments_ = 0;
  uint64_t offset_ = 0;
};

}  // namespace xlfs
