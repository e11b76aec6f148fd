#include "engine/log/mirrored_log.h"

#include <xxhash.h>

#include <algorithm>
#include <set>

#include "engine/base/uuid.h"
#include "engine/drive/ballast.h"
#include "engine/drive/checked_file.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"

namespace xlfs {
namespace {

// One mirror is enough to survive kill -9, so publish() lets the others lag by this much.
constexpr uint64_t kMaxLagBytes = 256 * 1024;
constexpr size_t kSpareSegments = 16;

std::string head_path(const std::string& directory) {
  return paths::join(directory, "head");
}

// Different logs start on different drives, so that the same few do not take every flush.
uint64_t spread_of(const std::string& directory) {
  return XXH3_64bits(directory.data(), directory.size());
}

// What one drive has of a log.
struct Survey {
  struct Segment {
    SegmentPool::File file;
    std::optional<SegmentId> id;
  };

  std::optional<LogHead> head;
  std::vector<Segment> segments;
};

Result<Survey> survey(Drive& drive, const MirroredLogOptions& options) {
  Survey found;
  const auto stored = read_twin_file(drive, head_path(options.directory), kLogHeadKind);
  if (stored) {
    if (const auto head = LogHead::decode(*stored)) found.head = *head;
  } else if (!stored.is(ErrorCode::kCorrupt) && !is_absent(stored.error())) {
    return stored.error();
  }
  const auto entries = XLFS_TRY(list_or_empty(drive, options.directory));
  for (const DirectoryEntry& entry : entries) {
    const auto name = parse_integer<uint64_t>(entry.name);
    if (!name) continue;
    XLFS_TRY(report_progress());
    const std::string path = paths::join(options.directory, entry.name);
    const FileStatus status = XLFS_TRY(drive.stat(path, Drive::Wait::kAllowed));
    const std::string header = XLFS_TRY(read_range(drive, path, 0, kSegmentHeaderBytes));
    found.segments.push_back(
        {{*name, status.size_bytes == options.segment_bytes}, SegmentId::decode(header)});
  }
  std::ranges::sort(found.segments, {}, [](const auto& segment) { return segment.file.name; });
  return found;
}

Gathered<Survey> survey_all(DriveSet& drives, DriveMask which, const MirroredLogOptions& options) {
  return drives.gather<Survey>(which,
                               [options](Drive& drive, int) { return survey(drive, options); });
}

}  // namespace

MirroredLog::MirroredLog(DriveSet& drives, MirroredLogOptions options)
    : drives_(drives), options_(std::move(options)) {}

Result<std::unique_ptr<MirroredLog>> MirroredLog::open_to_read(DriveSet& drives,
                                                               MirroredLogOptions options,
                                                               const Logger& logger) {
  options.segment_bytes = std::clamp(options.segment_bytes, kMinSegmentBytes, kMaxSegmentBytes);
  std::unique_ptr<MirroredLog> log(new MirroredLog(drives, std::move(options)));
  XLFS_TRY(log->recover(logger));
  return log;
}

Result<std::unique_ptr<MirroredLog>> MirroredLog::open(DriveSet& drives, MirroredLogOptions options,
                                                       const Logger& logger) {
  auto log = XLFS_TRY(open_to_read(drives, std::move(options), logger));
  // A site that cannot be written must still be readable. The first write tries to renew again.
  const auto renewed = log->renew(std::clamp(drives.online().count(), 1, drives.parity() + 1));
  if (!renewed) logger.warn("cannot write to a log yet: " + renewed.error().message);
  return log;
}

Result<void> MirroredLog::recover(const Logger& logger) {
  const auto found = survey_all(drives_, drives_.reachable(), options_);
  for (const auto& [position, error] : found.failures) {
    if (error.code == ErrorCode::kUnsupported) return error;
    drives_.set_unreachable(position, error);
  }
  if (found.succeeded.count() < drives_.data_shards()) {
    return Error(ErrorCode::kNoQuorum, "too few drives can be read to find ", options_.directory,
                 "; reconnect the missing ones");
  }
  LogHead best{.segment_bytes = options_.segment_bytes};
  for (const int position : found.succeeded) {
    const auto& head = found.values[position]->head;
    if (!head) continue;
    promised_ = std::max(promised_, head->promised);
    if (std::tie(head->generation, head->durable, head->first_segment) >
        std::tie(best.generation, best.durable, best.first_segment)) {
      best = *head;
    }
  }
  generation_ =
      std::make_unique<LogGeneration>(drives_, options_.directory, pools_, best, DriveMask());
  for (const int position : found.succeeded) {
    for (const auto& [file, id] : found.values[position]->segments) {
      if (id && best.generation != 0 && id->nonce == best.nonce &&
          id->number >= best.first_segment) {
        generation_->adopt_file(position, id->number, file);
      }
    }
    const auto& head = found.values[position]->head;
    if (head && best.generation != 0 && head->nonce == best.nonce) found_on_.add(position);
  }
  generation_->find_end();

  first_ = best.first_sequence;
  framed_ = generation_->last();
  if (framed_ < best.durable && framed_ >= options_.floor) {
    logger.error(options_.directory, " is damaged on every drive after record ", framed_,
                 ", so the changes after it are lost");
  }
  if (framed_ < options_.floor) {
    framed_ = options_.floor;
    first_ = framed_ + 1;
  }
  last_ = framed_;
  published_ = framed_;
  return {};
}

Sequence MirroredLog::append_owned(std::string record) {
  const std::lock_guard lock(queue_mutex_);
  queue_.push_back(std::move(record));
  return ++last_;
}

Sequence MirroredLog::last() const {
  const std::lock_guard lock(queue_mutex_);
  return last_;
}

Sequence MirroredLog::first() {
  const std::lock_guard lock(write_mutex_);
  return first_;
}

Result<void> MirroredLog::handle_failures(const Outcomes& outcomes, DriveMask& full) {
  for (const auto& [position, error] : outcomes.failures) {
    if (error.code == ErrorCode::kNoSpace) {
      full.add(position);
    } else {
      drives_.set_offline(position, error);
    }
  }
  if (outcomes.failures.empty()) return {};
  return outcomes.failures.front().second;
}

Outcomes MirroredLog::flush(DriveMask drives, LogGeneration::Unflushed paths) {
  drives = drives.where([&](int position) { return !paths[position].empty(); });
  auto job = [paths = std::move(paths), directory = options_.directory](
                 Drive& drive, int position) -> Result<void> {
    for (const std::string& path : paths[position]) {
      XLFS_TRY(report_progress());
      // A segment needs only its data flushed, which is quicker.
      XLFS_TRY(path == directory ? drive.sync(path)
                                 : XLFS_TRY(drive.open(path, Drive::Open::kExisting))->sync());
    }
    return {};
  };
  return drives_.run(drives, std::move(job));
}

Result<void> MirroredLog::write_head(DriveMask drives, LogHead head, DriveMask& full) {
  head.promised = promised_;
  const auto write = [path = head_path(options_.directory), bytes = head.encode()](Drive& drive,
                                                                                   int) {
    return using_ballast(drive, [&] { return write_twin_file(drive, path, kLogHeadKind, bytes); });
  };
  return handle_failures(drives_.run(drives, write), full);
}

// A drive may have been away or replaced, so its pool is rebuilt from the files that it has now.
Result<void> MirroredLog::survey_pools(DriveMask drives, DriveMask& full) {
  const auto found = survey_all(drives_, drives, options_);
  for (const int position : found.succeeded) {
    const std::set<uint64_t> in_use = generation_->file_names(position);
    SegmentPool& pool = pools_[position] = {};
    for (const uint64_t name : in_use) pool.note_name(name);
    std::set<uint64_t> prewritten;
    for (const auto& segment : found.values[position]->segments) {
      pool.note_name(segment.file.name);
      if (segment.file.prewritten) prewritten.insert(segment.file.name);
      if (!in_use.contains(segment.file.name)) pool.give(segment.file);
    }
    generation_->correct_files(position, prewritten);
    const auto& head = found.values[position]->head;
    if (head) promised_ = std::max(promised_, head->promised);
  }
  return handle_failures(found, full);
}

Result<void> MirroredLog::copy_records(LogGeneration& next, DriveMask& full) {
  while (next.last() < framed_) {
    const auto records = XLFS_TRY(generation_->read_from(next.last() + 1));
    for (const auto& [sequence, record] : records) {
      if (sequence <= framed_) next.add(record);
    }
    XLFS_TRY(handle_failures(next.write(next.mirrors()), full));
  }
  LogGeneration::Unflushed unflushed = next.take_unflushed();
  // A recycled file may be from a run that was killed before it flushed the name.
  for (const int position : next.mirrors()) unflushed[position].push_back(options_.directory);
  return handle_failures(flush(next.mirrors(), std::move(unflushed)), full);
}

Result<void> MirroredLog::renew(int fewest_mirrors, DriveMask full) {
  for (;;) {
    const DriveMask usable = drives_.online() - full;
    if (usable.count() < fewest_mirrors) {
      if (drives_.online().count() >= fewest_mirrors) {
        return Error(ErrorCode::kNoSpace, "the drives are full; free some space on them");
      }
      return drives_.check_write_quorum(drives_.online());
    }
    // The old mirrors come first, since they have segments to recycle.
    const int wanted = drives_.parity() + 1;
    const DriveMask old = generation_->mirrors().empty() ? found_on_ : generation_->mirrors();
    DriveMask mirrors = (usable & old).take(wanted);
    mirrors = mirrors | drives_.preferred(usable - mirrors, wanted - mirrors.count(),
                                          spread_of(options_.directory));

    const auto attempt = [&]() -> Result<void> {
      appendable_ = false;
      admissions_ = drives_.admissions();
      XLFS_TRY(survey_pools(mirrors, full));
      ++promised_;
      XLFS_TRY(write_head(mirrors, generation_->head(), full));
      LogHead head{promised_, promised_, random_u64(), options_.segment_bytes, 0, first_, framed_};
      auto next =
          std::make_unique<LogGeneration>(drives_, options_.directory, pools_, head, mirrors);
      XLFS_TRY(copy_records(*next, full));
      XLFS_TRY(write_head(mirrors, head, full));
      generation_->recycle_all();
      generation_ = std::move(next);
      return {};
    };
    const Result<void> result = attempt();
    if (result) break;
    // Trying again can only help if a mirror has dropped out.
    if ((mirrors - (drives_.online() - full)).empty()) return result;
  }
  appendable_ = true;
  published_ = framed_;
  if (generation_->mirrors().count() > drives_.parity()) durable_ = framed_;
  return {};
}

bool MirroredLog::needs_renewal() const {
  const DriveMask intact = generation_->mirrors() & drives_.online_since(admissions_);
  return !appendable_ || intact.count() <= drives_.parity();
}

Result<void> MirroredLog::write_out(bool every_mirror, Flush flush) {
  const int wanted = drives_.parity() + 1;
  if (needs_renewal()) XLFS_TRY(renew(wanted));
  std::vector<std::string> records;
  {
    const std::lock_guard lock(queue_mutex_);
    records.swap(queue_);
  }
  for (std::string& record : records) generation_->add(std::exchange(record, {}));
  framed_ = generation_->last();
  const uint64_t new_segments = generation_->take_new_segment_count();
  if (new_segments > 0 && options_.on_growth)
    options_.on_growth(new_segments * options_.segment_bytes);

  DriveMask due = generation_->mirrors().take(1);
  for (const int position : generation_->mirrors()) {
    if (every_mirror || generation_->backlog_bytes(position) > kMaxLagBytes) due.add(position);
  }
  DriveMask full;
  if (!handle_failures(generation_->write(due, flush), full)) return renew(wanted, full);
  published_ = framed_;
  keep_spares();
  return {};
}

// A spare's space is allocated but not written. A full drive is asked again at the next segment.
void MirroredLog::keep_spares() {
  const size_t live = generation_->segment_count();
  if (std::exchange(spared_segments_, live) == live) return;
  std::array<std::vector<uint64_t>, kMaxDrives> names;
  DriveMask lacking;
  for (const int position : generation_->mirrors()) {
    while (pools_[position].size() + names[position].size() < live) {
      names[position].push_back(pools_[position].new_name());
      lacking.add(position);
    }
  }
  const auto make = [names, options = options_](Drive& drive, int position) -> Result<void> {
    for (const uint64_t name : names[position]) {
      XLFS_TRY(report_progress());
      // The reserve is for the batches that free space.
      const DriveSpace space = XLFS_TRY(drive.space());
      if (space.free_bytes < reserve_of(space).bytes + options.segment_bytes) break;
      const auto file =
          XLFS_TRY(drive.open(concat(options.directory, "/", name), Drive::Open::kCreate));
      XLFS_TRY(file->allocate(options.segment_bytes));
    }
    return {};
  };
  if (lacking.empty()) return;
  drives_.run(lacking, make);
  for (const int position : lacking) {
    for (const uint64_t name : names[position]) pools_[position].give({name, false});
  }
}

Result<void> MirroredLog::publish(Sequence last) {
  if (published_ >= last) return {};
  has_publishers_ = true;
  const std::lock_guard lock(write_mutex_);
  return published_ >= last ? Result<void>() : write_out(false);
}

Result<void> MirroredLog::sync(Sequence last) {
  if (durable_ >= last) return {};
  const std::lock_guard flushing(flush_mutex_);
  std::unique_lock lock(write_mutex_);
  if (durable_ >= last) return {};
  // One job for each mirror is quicker than two, but would keep publishers waiting for the flush.
  XLFS_TRY(write_out(true, has_publishers_.exchange(false) ? Flush::kNo : Flush::kYes));
  const Sequence written = framed_;
  const uint64_t generation = generation_->head().generation;
  const DriveMask mirrors = generation_->mirrors();
  LogGeneration::Unflushed unflushed = generation_->take_unflushed();
  lock.unlock();
  const Outcomes outcomes = flush(mirrors, std::move(unflushed));
  lock.lock();

  DriveMask full;
  const bool flushed = handle_failures(outcomes, full).ok();
  // A newer generation was flushed as a whole when it was made.
  if (generation_->head().generation != generation) return {};
  if (flushed) {
    durable_ = written;
    return {};
  }
  // After a failed flush, a later one of the same file may succeed without writing anything.
  appendable_ = false;
  return renew(drives_.parity() + 1, full);
}

Result<void> MirroredLog::read(Sequence first, const Visitor& visit) {
  for (const Sequence last = published_; first <= last;) {
    std::unique_lock lock(write_mutex_);
    first = std::max(first, first_);
    if (first > last) break;
    const auto records = XLFS_TRY(generation_->read_from(first));
    lock.unlock();
    for (const auto& [sequence, record] : records) {
      if (sequence <= last) XLFS_TRY(visit(sequence, record));
      first = sequence + 1;
    }
  }
  return {};
}

void MirroredLog::abandon_after(Sequence last) {
  const std::lock_guard lock(write_mutex_);
  const std::lock_guard queue_lock(queue_mutex_);
  if (last >= last_) return;
  queue_.resize(last > framed_ ? last - framed_ : 0);
  last_ = last;
  if (last >= framed_) return;
  framed_ = last;
  first_ = std::min(first_, last + 1);
  published_ = std::min(published_.load(), last);
  durable_ = std::min(durable_.load(), last);
  appendable_ = false;
}

Result<void> MirroredLog::discard_after(Sequence last) {
  if (last >= this->last()) return {};
  abandon_after(last);
  const std::lock_guard lock(write_mutex_);
  return renew(std::clamp(drives_.online().count(), 1, drives_.parity() + 1));
}

Result<void> MirroredLog::trim(Sequence first) {
  {
    const std::lock_guard lock(write_mutex_);
    first_ = std::clamp(first, first_, framed_ + 1);
    if (generation_->head_from(first_).first_segment == generation_->head().first_segment)
      return {};
    first = first_;
  }
  // The segments that are about to be recycled must have no writes left in a backlog.
  XLFS_TRY(sync(first - 1));
  const std::lock_guard flushing(flush_mutex_);
  const std::lock_guard lock(write_mutex_);
  if (needs_renewal()) return renew(drives_.parity() + 1);
  LogHead head = generation_->head_from(first);
  head.durable = durable_;
  DriveMask full;
  if (!write_head(generation_->mirrors(), head, full)) return renew(drives_.parity() + 1, full);
  generation_->advance_head(head);

  const size_t spares = std::max(kSpareSegments, generation_->segment_count());
  std::array<std::vector<std::string>, kMaxDrives> surplus;
  for (const int position : generation_->mirrors()) {
    while (pools_[position].size() > spares) {
      surplus[position].push_back(concat(options_.directory, "/", pools_[position].drop_last()));
    }
  }
  drives_.run(generation_->mirrors(), [surplus](Drive& drive, int position) {
    return remove_files(drive, surplus[position]);
  });
  return {};
}

}  // namespace xlfs
