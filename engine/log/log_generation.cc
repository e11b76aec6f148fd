#include "engine/log/log_generation.h"

#include <algorithm>

#include "engine/drive/ballast.h"
#include "engine/drive/file_operations.h"

namespace xlfs {
namespace {

constexpr uint64_t kPageBytes = 4096;
// A new file is filled in writes of this size. The kernel would cache a longer write as one piece,
// and then go over all of that piece for each later record and each flush.
constexpr std::array<char, 2 * kPageBytes> kFiller{};
constexpr uint64_t kMaxNearbyBytes = 64 * 1024;

}  // namespace

struct LogGeneration::OpenSegment {
  std::string path;
  std::unique_ptr<DriveFile> file;
};

// Adjacent pieces of one segment file.
struct LogGeneration::FileWrite {
  std::shared_ptr<OpenSegment> segment;
  uint64_t offset = 0;
  bool creates = false;
  std::vector<std::shared_ptr<const std::string>> pieces;

  Result<void> perform(Drive& drive, uint64_t segment_bytes) const {
    XLFS_TRY(report_progress());
    std::vector<std::string_view> views;
    views.reserve(pieces.size() + 1);
    uint64_t end = offset;
    for (const auto& piece : pieces) {
      views.emplace_back(*piece);
      end += piece->size();
    }
    // The first write to a page is padded to its end, or the kernel would first read the old page.
    const uint64_t page_end = (end + kPageBytes - 1) / kPageBytes * kPageBytes;
    const uint64_t padded =
        page_end - kPageBytes >= offset ? std::min(page_end, segment_bytes) : end;
    const std::string_view zeros(kFiller.data(), kFiller.size());
    views.push_back(zeros.substr(0, padded - end));
    if (!segment->file) {
      segment->file = XLFS_TRY(
          drive.open(segment->path, creates ? Drive::Open::kCreate : Drive::Open::kExisting));
    }
    if (!creates) return segment->file->write(offset, views);
    std::string bytes;
    for (const std::string_view view : views) bytes += view;
    bytes.resize(segment_bytes - offset);
    for (size_t at = 0; at < bytes.size(); at += zeros.size()) {
      const std::string_view piece = std::string_view(bytes).substr(at, zeros.size());
      XLFS_TRY(segment->file->write(offset + at, {&piece, 1}));
    }
    return {};
  }
};

SegmentPool::File SegmentPool::take() {
  if (free_.empty()) return {new_name(), false};
  const File file = free_.front();
  free_.pop_front();
  return file;
}

void SegmentPool::give(File file) {
  file.prewritten ? free_.push_front(file) : free_.push_back(file);
}

uint64_t SegmentPool::drop_last() {
  const uint64_t name = free_.back().name;
  free_.pop_back();
  return name;
}

LogGeneration::LogGeneration(DriveSet& drives, std::string directory, SegmentPools& pools,
                             const LogHead& head, DriveMask mirrors)
    : drives_(drives),
      directory_(std::move(directory)),
      pools_(pools),
      head_(head),
      mirrors_(mirrors),
      last_(head.first_sequence - 1) {}

std::string LogGeneration::path_of(SegmentPool::File file) const {
  return concat(directory_, "/", file.name);
}

std::set<uint64_t> LogGeneration::file_names(int position) const {
  std::set<uint64_t> names;
  for (const auto& [segment, file] : copies_[position].files) names.insert(file.name);
  return names;
}

void LogGeneration::correct_files(int position, const std::set<uint64_t>& prewritten) {
  for (auto& [segment, file] : copies_[position].files)
    file.prewritten = prewritten.contains(file.name);
}

void LogGeneration::adopt_file(int position, uint64_t segment, SegmentPool::File file) {
  mirrors_.add(position);
  copies_[position].files.emplace(segment, file);
}

void LogGeneration::find_end() {
  bool in_record = false;
  for (bool more = true; more;) {
    const uint64_t segment = head_.first_segment + first_records_.size();
    first_records_.push_back(last_ + (in_record ? 2 : 1));
    more = visit_frames(segment, [&](const Frame& frame) {
      // The first segment may start with the end of a record that was trimmed.
      if (frame.sequence < head_.first_sequence) return true;
      if (frame.sequence != last_ + 1 || frame.starts_record == in_record) return false;
      in_record = !frame.ends_record;
      if (frame.ends_record) ++last_;
      return true;
    });
  }
}

void LogGeneration::begin_segment(Sequence first_whole_record) {
  close_piece();
  const uint64_t segment = head_.first_segment + first_records_.size();
  first_records_.push_back(first_whole_record);
  bool is_new = false;
  for (const int position : mirrors_) {
    const SegmentPool::File file = copies_[position].files[segment] = pools_[position].take();
    is_new = is_new || !file.prewritten;
  }
  if (is_new) ++new_segments_;
  open_piece_ = SegmentId{head_.nonce, segment}.encode();
  offset_ = kSegmentHeaderBytes;
}

void LogGeneration::close_piece() {
  if (open_piece_.empty()) return;
  const Piece piece{head_.first_segment + first_records_.size() - 1, offset_ - open_piece_.size(),
                    std::make_shared<const std::string>(std::exchange(open_piece_, {}))};
  for (const int position : mirrors_) {
    copies_[position].backlog.push_back(piece);
    copies_[position].backlog_bytes += piece.bytes->size();
  }
}

void LogGeneration::add(std::string_view record) {
  Frame frame{++last_, true};
  do {
    if (first_records_.empty() || !has_room_for_frame(offset_, head_.segment_bytes)) {
      begin_segment(frame.starts_record ? last_ : last_ + 1);
    }
    frame.bytes = record.substr(0, head_.segment_bytes - offset_ - kFrameHeaderBytes);
    record.remove_prefix(frame.bytes.size());
    frame.ends_record = record.empty();
    const SegmentId segment{head_.nonce, head_.first_segment + first_records_.size() - 1};
    append_frame(open_piece_, segment, offset_, frame);
    offset_ += kFrameHeaderBytes + frame.bytes.size();
    frame.starts_record = false;
  } while (!frame.ends_record);
}

Outcomes LogGeneration::write(DriveMask drives, Flush flush) {
  close_piece();
  const auto plan = std::make_shared<std::array<std::vector<FileWrite>, kMaxDrives>>();
  DriveMask idle;
  DriveMask flushed;
  for (const int position : drives) {
    Copy& copy = copies_[position];
    std::vector<FileWrite>& writes = (*plan)[position];
    for (const Piece& piece : copy.backlog) {
      if (writes.empty() || piece.offset == 0) {
        const SegmentPool::File file = copy.files.at(piece.segment);
        if (piece.offset == 0 || !copy.open) {
          copy.open = std::make_shared<OpenSegment>(OpenSegment{path_of(file)});
        }
        writes.push_back({copy.open, piece.offset, !file.prewritten});
      }
      writes.back().pieces.push_back(piece.bytes);
    }
    if (writes.empty()) idle.add(position);
    if (flush == Flush::kYes && copy.unflushed.empty() && writes.size() == 1 && !writes[0].creates)
      flushed.add(position);
  }
  auto job = [plan, flushed, size = head_.segment_bytes](Drive& drive,
                                                         int position) -> Result<void> {
    for (const FileWrite& write : (*plan)[position]) {
      XLFS_TRY(using_ballast(drive, [&] { return write.perform(drive, size); }));
    }
    return flushed.has(position) ? (*plan)[position][0].segment->file->sync() : Result<void>();
  };
  const DriveMask due = drives - idle;
  Outcomes outcomes =
      due.count() == 1 && flushed.empty() && copies_[due.first()].backlog_bytes <= kMaxNearbyBytes
          ? drives_.run_nearby(due.first(), std::move(job))
          : drives_.run(due, std::move(job));
  for (const auto& [position, error] : outcomes.failures) copies_[position].open.reset();
  for (const int position : outcomes.succeeded) {
    Copy& copy = copies_[position];
    for (const Piece& piece : copy.backlog) copy.files.at(piece.segment).prewritten = true;
    for (const FileWrite& write : (*plan)[position]) {
      if (flushed.has(position)) break;
      if (write.creates) copy.unflushed.push_back(directory_);
      if (copy.unflushed.empty() || copy.unflushed.back() != write.segment->path) {
        copy.unflushed.push_back(write.segment->path);
      }
    }
    copy.backlog.clear();
    copy.backlog_bytes = 0;
  }
  outcomes.succeeded = outcomes.succeeded | idle;
  return outcomes;
}

LogGeneration::Unflushed LogGeneration::take_unflushed() {
  Unflushed all;
  for (const int position : mirrors_) {
    std::vector<std::string>& paths = all[position];
    paths.swap(copies_[position].unflushed);
    // Descending order puts the directory after its files.
    std::sort(paths.rbegin(), paths.rend());
    paths.erase(std::unique(paths.begin(), paths.end()), paths.end());
  }
  return all;
}

std::string LogGeneration::image_of(int position, uint64_t segment) {
  const Copy& copy = copies_[position];
  const auto file = copy.files.find(segment);
  if (file == copy.files.end()) return {};
  auto read = drives_.gather<std::string>(
      DriveMask::only(position) & drives_.reachable(),
      [path = path_of(file->second), size = head_.segment_bytes](Drive& drive, int) {
        return read_range(drive, path, 0, size);
      });
  std::string image = std::move(read.values[position]).value_or("");
  image.resize(head_.segment_bytes);
  for (const Piece& piece : copy.backlog) {
    if (piece.segment == segment) image.replace(piece.offset, piece.bytes->size(), *piece.bytes);
  }
  return image;
}

bool LogGeneration::visit_frames(uint64_t segment, const std::function<bool(const Frame&)>& visit) {
  std::array<std::optional<std::string>, kMaxDrives> images;
  for (uint64_t offset = kSegmentHeaderBytes; has_room_for_frame(offset, head_.segment_bytes);) {
    std::optional<Frame> frame;
    for (const int position : mirrors_) {
      if (!images[position]) images[position] = image_of(position, segment);
      frame = parse_frame(*images[position], {head_.nonce, segment}, offset);
      if (frame) break;
    }
    if (!frame || !visit(*frame)) return false;
    offset += kFrameHeaderBytes + frame->bytes.size();
  }
  return true;
}

Result<LogGeneration::Records> LogGeneration::read_from(Sequence first) {
  close_piece();
  const auto after = std::upper_bound(first_records_.begin(), first_records_.end(), first);
  Records records;
  std::string record;
  bool more = after != first_records_.begin();
  for (auto index = static_cast<uint64_t>(after - first_records_.begin()) - 1;
       more && records.empty(); ++index) {
    more = visit_frames(head_.first_segment + index, [&](const Frame& frame) {
      if (frame.sequence < first) return true;
      record += frame.bytes;
      if (frame.ends_record) records.emplace_back(frame.sequence, std::exchange(record, {}));
      return !frame.ends_record || frame.sequence < last_;
    });
  }
  if (!records.empty()) return records;
  return Error(ErrorCode::kCorrupt, "record ", first, " of ", directory_,
               " cannot be read from any drive");
}

LogHead LogGeneration::head_from(Sequence first) const {
  LogHead head = head_;
  for (size_t i = 1; i < first_records_.size() && first_records_[i] <= first; ++i) {
    head.first_segment = head_.first_segment + i;
    head.first_sequence = first_records_[i];
  }
  return head;
}

void LogGeneration::advance_head(const LogHead& head) {
  for (; head_.first_segment < head.first_segment; ++head_.first_segment) {
    first_records_.pop_front();
    for (const int position : mirrors_) {
      const auto file = copies_[position].files.extract(head_.first_segment);
      if (!file) continue;
      std::erase(copies_[position].unflushed, path_of(file.mapped()));
      pools_[position].give(file.mapped());
    }
  }
  head_ = head;
}

void LogGeneration::recycle_all() {
  for (const int position : mirrors_) {
    for (const auto& [segment, file] : copies_[position].files) pools_[position].give(file);
    copies_[position] = {};
  }
}

}  // namespace xlfs
