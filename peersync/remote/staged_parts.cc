#include "peersync/remote/staged_parts.h"

#include <atomic>

#include "engine/drive/file_operations.h"
#include "engine/parts/part_kinds.h"
#include "peersync/protocol/checksum.h"

namespace xlfs::remote {
namespace {

constexpr const char* kStagedDirectory = "staged";
// Starts each file, and includes the format's version. Chunks follow, each with its CRC-32C.
constexpr std::string_view kStagedMagic = "XLFSPRT1";
constexpr uint64_t kChunkBytes = 64 * kKiB;
constexpr size_t kCrcBytes = 4;
constexpr uint64_t kMaxReserveBytes = 512 * kMiB;
constexpr auto kMeasurementLife = 100ms;

uint64_t place_of_chunk(uint64_t number) {
  return kStagedMagic.size() + number * (kChunkBytes + kCrcBytes);
}

// The CRC covers the file's name and the chunk's number too, so a misplaced block does not pass.
std::string crc_of_chunk(std::string_view name, uint64_t number, std::string_view bytes) {
  Checksum crc(Checksum::Kind::kCrc32c);
  crc.update(concat(name, number));
  crc.update(bytes);
  return crc.finish();
}

uint64_t reserve_for(const DriveSpace& space) {
  return std::min(kMaxReserveBytes, space.total_bytes / 3);
}

}  // namespace

struct StagedParts::File {
  File(StagedParts& parts, std::string file_name) : owner(parts), name(std::move(file_name)) {}
  ~File() { owner.note_unused(*this); }
  std::string path() const { return concat(kStagedDirectory, '/', name); }

  // A failure is remembered. The kernel reports it once, so a later flush would wrongly succeed.
  Result<void> sync() {
    const std::lock_guard lock(sync_mutex);
    if (synced) synced = XLFS_TRY(owner.drive_.open(path(), Drive::Open::kExisting))->sync();
    return synced;
  }

  StagedParts& owner;
  const std::string name;
  std::mutex sync_mutex;
  Result<void> synced;
  std::atomic<uint64_t> flushed_bytes = 0;
};

// The first bytes of a file: whole chunks, or all that it will ever have.
class StagedParts::Staged final : public BoundedPart {
 public:
  Staged(std::shared_ptr<File> of, uint64_t size_bytes, std::optional<std::string> crc = {})
      : BoundedPart(size_bytes, PartId{Uuid::random()}),
        file(std::move(of)),
        checksum(std::move(crc)) {}

  std::string reference() const override { return concat(file->name, ' ', size_bytes()); }

  const std::shared_ptr<File> file;
  const std::optional<std::string> checksum;

 private:
  Result<void> read_within(uint64_t offset, std::span<char> out) const override {
    const uint64_t end = offset + out.size();
    const uint64_t first = offset / kChunkBytes * kChunkBytes;
    const uint64_t last =
        std::min(size_bytes(), (end + kChunkBytes - 1) / kChunkBytes * kChunkBytes);
    if (first == offset && last == end) return read_chunks(first / kChunkBytes, out);
    std::string chunks(last - first, '\0');
    XLFS_TRY(read_chunks(first / kChunkBytes, chunks));
    chunks.copy(out.data(), out.size(), offset - first);
    return {};
  }

  Result<void> read_chunks(uint64_t first, std::span<char> out) const {
    const size_t count = (out.size() + kChunkBytes - 1) / kChunkBytes;
    std::string crcs(count * kCrcBytes, '\0');
    std::vector<std::span<char>> buffers;
    for (size_t i = 0; i < count; ++i) {
      const std::span<char> rest = out.subspan(i * kChunkBytes);
      buffers.push_back(rest.first(std::min<size_t>(kChunkBytes, rest.size())));
      buffers.emplace_back(&crcs[i * kCrcBytes], kCrcBytes);
    }
    Drive& drive = file->owner.drive_;
    const auto got =
        drive.read(file->path(), place_of_chunk(first), buffers, Drive::Wait::kAllowed);
    if (!got && !is_absent(got.error())) return got.error();
    bool is_sound = got && *got == out.size() + crcs.size();
    for (size_t i = 0; i < count && is_sound; ++i) {
      const std::string_view chunk(buffers[2 * i].data(), buffers[2 * i].size());
      is_sound =
          crcs.compare(i * kCrcBytes, kCrcBytes, crc_of_chunk(file->name, first + i, chunk)) == 0;
    }
    if (is_sound) return {};
    return Error(ErrorCode::kCorrupt, drive.name(), '/', file->path(), " is damaged");
  }
};

class StagedParts::Writer final : public PartWriter {
 public:
  Writer(std::shared_ptr<File> file, std::unique_ptr<DriveFile> open, bool settling)
      : file_(std::move(file)), open_(std::move(open)), settling_(settling) {}

  Result<void> append(std::string_view bytes) override {
    if (!settling_) XLFS_TRY(file_->owner.check_room(bytes.size()));
    whole_.update(bytes);
    if (!tail_.empty()) {
      const std::string_view filling = bytes.substr(0, kChunkBytes - tail_.size());
      tail_ += filling;
      bytes.remove_prefix(filling.size());
      if (tail_.size() < kChunkBytes) return {};
      XLFS_TRY(write_chunks(tail_));
    }
    const size_t in_chunks = bytes.size() / kChunkBytes * kChunkBytes;
    tail_ = bytes.substr(in_chunks);
    return write_chunks(bytes.substr(0, in_chunks));
  }

  PartPtr written() const override {
    return std::make_shared<Staged>(file_, size_bytes_ / kBlockBytes * kBlockBytes);
  }

  Result<PartPtr> finish() override {
    XLFS_TRY(write_chunks(tail_));
    const PartPtr part = std::make_shared<Staged>(file_, size_bytes_, whole_.finish());
    if (!settling_) file_->owner.note_finished(part);
    return part;
  }

 private:
  Result<void> write_chunks(std::string_view bytes) {
    if (bytes.empty()) return {};
    const uint64_t first = size_bytes_ / kChunkBytes;
    std::vector<std::string> crcs((bytes.size() + kChunkBytes - 1) / kChunkBytes);
    std::vector<std::string_view> pieces;
    if (first == 0) pieces.push_back(kStagedMagic);
    for (size_t i = 0; i < crcs.size(); ++i) {
      pieces.push_back(bytes.substr(i * kChunkBytes, kChunkBytes));
      crcs[i] = crc_of_chunk(file_->name, first + i, pieces.back());
      pieces.emplace_back(crcs[i]);
    }
    XLFS_TRY(open_->write(first == 0 ? 0 : place_of_chunk(first), pieces));
    size_bytes_ += bytes.size();
    file_->owner.note_written(bytes.size());
    return {};
  }

  const std::shared_ptr<File> file_;
  const std::unique_ptr<DriveFile> open_;
  const bool settling_;
  Checksum whole_{Checksum::Kind::kCrc32c};
  uint64_t size_bytes_ = 0;
  std::string tail_;
};

Result<std::unique_ptr<StagedParts>> StagedParts::open(Drive& drive) {
  if (XLFS_TRY(make_directories(drive, kStagedDirectory))) XLFS_TRY(drive.sync(""));
  const std::vector<DirectoryEntry> entries = XLFS_TRY(drive.list(kStagedDirectory));
  std::unique_ptr<StagedParts> parts(new StagedParts(drive));
  for (const DirectoryEntry& entry : entries) {
    parts->inherited_.emplace(entry.name, std::make_shared<File>(*parts, entry.name));
  }
  parts->worker_ = std::jthread(
      [self = parts.get()](const std::stop_token& stop) { self->flush_and_delete(stop); });
  return parts;
}

StagedParts::~StagedParts() {
  worker_ = {};
  preserve();
  inherited_.clear();
}

Result<std::unique_ptr<PartWriter>> StagedParts::stage(bool settling) {
  auto file = std::make_shared<File>(*this, Uuid::random().str());
  auto open = XLFS_TRY(drive_.open(file->path(), Drive::Open::kCreate));
  return std::make_unique<Writer>(std::move(file), std::move(open), settling);
}

Result<void> StagedParts::flush(std::span<const PartPtr> parts) {
  std::map<File*, uint64_t> wanted;
  for (const PartPtr& part : parts) {
    const auto* staged = dynamic_cast<const Staged*>(part.get());
    if (staged == nullptr || part->size_bytes() <= staged->file->flushed_bytes) continue;
    uint64_t& size_bytes = wanted[staged->file.get()];
    size_bytes = std::max(size_bytes, part->size_bytes());
  }
  if (wanted.empty()) return {};
  for (const auto& [file, size_bytes] : wanted) XLFS_TRY(file->sync());
  XLFS_TRY(drive_.sync(kStagedDirectory));
  for (const auto& [file, size_bytes] : wanted) file->flushed_bytes = size_bytes;
  return {};
}

Result<PartPtr> StagedParts::recover(std::string_view reference, bool flushed) {
  const std::vector<std::string_view> words = split(reference, ' ');
  const auto size_bytes = parse_integer<uint64_t>(words.back());
  std::unique_lock lock(mutex_);
  const auto file = inherited_.find(words.front());
  if (file == inherited_.end() || !size_bytes) {
    return Error(ErrorCode::kNotFound, drive_.name(), " has lost the staged part ",
                 printable(reference));
  }
  const auto part = std::make_shared<Staged>(file->second, *size_bytes);
  lock.unlock();
  std::string block;
  for (uint64_t at = 0; !flushed && at < *size_bytes; at += block.size()) {
    block.resize(std::min(kBlockBytes, *size_bytes - at));
    XLFS_TRY(part->read(at, block));
  }
  return part;
}

void StagedParts::discard_unrecovered() {
  std::unique_lock lock(mutex_);
  // The parts are destroyed on return, outside the lock.
  const auto released = std::exchange(inherited_, {});
  lock.unlock();
}

void StagedParts::preserve() {
  const std::lock_guard lock(mutex_);
  is_preserving_ = true;
}

Result<void> StagedParts::check_room(uint64_t bytes) {
  const auto fits = [bytes](const DriveSpace& now) {
    return now.free_bytes >= bytes + reserve_for(now) &&
           (now.total_files == 0 || now.free_files > 64);
  };
  if (fits(XLFS_TRY(space()))) return {};
  // Parts that were released a moment ago may still take space, so delete them and look again.
  delete_unused();
  if (fits(XLFS_TRY(space()))) return {};
  return Error(ErrorCode::kNoSpace, "the disk of state_dir ", drive_.name(),
               " is full; free some space on it");
}

Result<DriveSpace> StagedParts::space() {
  const std::lock_guard lock(mutex_);
  if (steady_now() - measured_at_ > kMeasurementLife) {
    space_ = XLFS_TRY(drive_.space());
    measured_at_ = steady_now();
  }
  return space_;
}

std::optional<std::string> StagedParts::checksum_of(const Part& part) {
  const auto* staged = dynamic_cast<const Staged*>(&part);
  return staged == nullptr ? std::nullopt : staged->checksum;
}

void StagedParts::note_written(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  space_.free_bytes -= std::min(space_.free_bytes, bytes);
}

void StagedParts::note_finished(const PartPtr& part) {
  const std::lock_guard lock(mutex_);
  finished_.push_back(part);
  has_work_.notify_one();
}

void StagedParts::note_unused(const File& file) {
  const std::lock_guard lock(mutex_);
  if (is_preserving_) return;
  unused_.push_back(file.path());
  has_work_.notify_one();
}

// Flushes parts while the next ones are written, which leaves less for the fsync at the end.
void StagedParts::flush_and_delete(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [this] { return !unused_.empty() || !finished_.empty(); })) {
    std::vector<PartPtr> next;
    if (!finished_.empty()) {
      if (!stop.stop_requested()) next.push_back(finished_.front().lock());
      finished_.pop_front();
    }
    lock.unlock();
    std::ignore = flush(next);
    next.clear();
    delete_unused();
    lock.lock();
  }
}

// A file that cannot be deleted is found again at the next mount.
void StagedParts::delete_unused() {
  const std::lock_guard deleting(deleting_mutex_);
  std::unique_lock lock(mutex_);
  const std::vector<std::string> paths = std::exchange(unused_, {});
  lock.unlock();
  for (const std::string& path : paths) std::ignore = drive_.remove_file(path);
  lock.lock();
  measured_at_ = {};
}

}  // namespace xlfs::remote
