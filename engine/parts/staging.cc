#include "engine/parts/staging.h"

#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"
#include "engine/erasure/bitrot.h"
#include "engine/erasure/reed_solomon.h"
#include "engine/parts/flush_list.h"
#include "engine/parts/shard_writer.h"

namespace xlfs {
namespace {

// Parity moves to other drives only after this many bytes. The parts of one upload then tend to be
// laid out alike even if they are staged separately, while reads still spread over all drives.
constexpr uint64_t kRotationBytes = 16 * kGiB;
// A piece of a block that is at least this large is likely to be followed by the rest at once.
constexpr size_t kLeastPieceOfRun = 96 * kKiB;

bool is_all_zeros(std::string_view bytes) {
  return bytes.find_first_not_of('\0') == std::string_view::npos;
}

PartId new_part_id() {
  return {Uuid::random()};
}

}  // namespace

Result<PartPtr> write_copy(const Part& part, PartWriter& writer) {
  std::string block;
  for (uint64_t offset = 0; offset < part.size_bytes(); offset += block.size()) {
    block.resize(std::min(kBlockBytes, part.size_bytes() - offset));
    XLFS_TRY(part.read(offset, block));
    XLFS_TRY(writer.append(block));
  }
  return writer.finish();
}

class Staging::Writer final : public PartWriter {
 public:
  Writer(Staging& staging, std::shared_ptr<StagedFile> file, const StageOptions& options)
      : staging_(staging),
        file_(std::move(file)),
        id_(options.id.value_or(new_part_id())),
        settling_(options.settling),
        shards_(std::in_place, staging.drives_, file_->layout, file_->path(),
                staging.drives_.online(), options.settling) {}

  Result<void> append(std::string_view bytes) override {
    if (failure_) return *failure_;
    const uint64_t block_bytes = file_->layout.block_bytes;
    // The nil id promises zeros, and reads of such a part never look at the drives.
    if (id_.is_nil() && !is_all_zeros(bytes)) id_ = new_part_id();
    while (!bytes.empty()) {
      const std::string_view piece = bytes.substr(0, block_bytes - partial_.size());
      bytes.remove_prefix(piece.size());
      if (piece.size() == block_bytes) {
        XLFS_TRY(write(piece));
        continue;
      }
      if (piece.size() >= kLeastPieceOfRun) partial_.reserve(block_bytes);
      if (partial_.append(piece).size() == block_bytes)
        XLFS_TRY(write(std::exchange(partial_, {})));
    }
    return {};
  }

  PartPtr written() const override {
    const uint64_t size = written_bytes_ - written_bytes_ % file_->layout.block_bytes;
    return std::make_shared<StagedPart>(staging_.reader_, file_, size, new_part_id(), false);
  }

  Result<PartPtr> finish() override {
    if (failure_) return *failure_;
    if (!partial_.empty() || is_empty_) XLFS_TRY(write(partial_));
    shards_->finish();
    XLFS_TRY(note_progress({}));
    std::string().swap(partial_);
    shards_.reset();
    failure_ = invalid("the part is already finished");
    return std::make_shared<StagedPart>(staging_.reader_, file_, written_bytes_, id_, true);
  }

 private:
  Result<void> write(std::string_view block) {
    const Result<void> room = staging_.check_room(block.size(), settling_);
    if (room) {
      shards_->write_block(block);
      is_empty_ = false;
      staging_.bytes_staged_ += block.size();
      staging_.space_.note_written(staging_.space_.need_for(block.size(), 0));
    }
    return note_progress(room);
  }

  // After a failure, the blocks that were written before it stay good, but no more are accepted.
  Result<void> note_progress(Result<void> result) {
    if (result) result = staging_.drives_.check_write_quorum(shards_->targets());
    if (!result) {
      const auto& cause = shards_->failure();
      failure_ = cause && cause->code == ErrorCode::kNoSpace ? *cause : result.error();
      return *failure_;
    }
    file_->drives &= shards_->targets().bits();
    written_bytes_ = shards_->written_bytes();
    return {};
  }

  Staging& staging_;
  const std::shared_ptr<StagedFile> file_;
  PartId id_;
  const bool settling_;
  std::optional<ShardWriter> shards_;
  std::string partial_;
  bool is_empty_ = true;
  uint64_t written_bytes_ = 0;
  std::optional<Error> failure_;
};

Staging::Staging(SetId set, DriveSet& drives, SpaceMeter& space, ShardReader& reader, Pins& pins,
                 std::function<void()> reclaim_space)
    : set_(set),
      drives_(drives),
      space_(space),
      reader_(reader),
      pins_(pins),
      reclaim_space_(std::move(reclaim_space)),
      run_(to_hex(random_bytes(8)) + "-") {}

const FilePart* Staging::as_file_part(const Part* part) const {
  const auto* in_files = dynamic_cast<const FilePart*>(part);
  return in_files != nullptr && in_files->is_read_by(reader_) ? in_files : nullptr;
}

std::shared_ptr<StagedFile> Staging::pin_file(std::string_view directory, std::string name,
                                              const Layout& layout) {
  auto file = std::make_shared<StagedFile>();
  file->directory = directory;
  file->name = std::move(name);
  file->layout = layout;
  file->pin = pins_.pin(file->path());
  file->set = set_;
  file->set_in_use = in_use_;
  return file;
}

std::shared_ptr<StagedFile> Staging::new_file(const Layout& layout) {
  auto file = pin_file(paths::kStaged, concat(run_, ++files_made_), layout);
  file->drives = drives_.online().bits();
  return file;
}

bool Staging::is_garbage(const std::string& name) const {
  // The order of the checks matters: each flag is set while the parts that it protects are pinned.
  if (keep_earlier_runs_ && !name.starts_with(run_)) return false;
  return !pins_.is_pinned(paths::join(paths::kStaged, name)) && !keep_all_;
}

Result<void> Staging::check_room(uint64_t bytes, bool settling) {
  const auto check = [&] {
    return space_.check(space_.need_for(bytes, 1),
                        settling ? SpaceMeter::UseReserve::kYes : SpaceMeter::UseReserve::kNo);
  };
  Result<void> room = check();
  if (!room.is(ErrorCode::kNoSpace)) return room;
  reclaim_space_();
  // A settling write goes on to try the ballast.
  return settling ? Result<void>() : check();
}

Result<std::unique_ptr<PartWriter>> Staging::stage(const StageOptions& options) {
  XLFS_TRY(check_room(0, options.settling));
  const FilePart* like = as_file_part(options.like.get());
  const auto rotation = static_cast<uint32_t>(bytes_staged_ / kRotationBytes);
  Layout layout = like != nullptr && like->layout().block_bytes == kBlockBytes
                      ? like->layout()
                      : Layout::rotated(drives_.size(), drives_.parity(), rotation);
  layout.block_bytes = options.block_bytes;
  return std::make_unique<Writer>(*this, new_file(layout), options);
}

PartPtr Staging::hold(std::string bytes, std::optional<PartId> id) {
  if (!id || (id->is_nil() && !is_all_zeros(bytes))) id = new_part_id();
  return std::make_shared<MemoryPart>(std::make_shared<const std::string>(std::move(bytes)), *id);
}

Result<PartPtr> Staging::rewrite(const PartPtr& part) {
  const auto writer = XLFS_TRY(stage({.like = part, .id = part->id(), .settling = true}));
  return write_copy(*part, *writer);
}

Result<PartPtr> Staging::restage(const PartPtr& part) {
  if (const auto* unreadable = dynamic_cast<const UnreadablePart*>(part.get())) {
    return unreadable->why();
  }
  const uint64_t size = part->size_bytes();
  if (part->id().is_nil()) {
    return std::make_shared<ZeroPart>(size, PartReference{.size_bytes = size}.encode());
  }
  const FilePart* source = as_file_part(part.get());
  if (source == nullptr) return rewrite(part);
  if (dynamic_cast<const StagedPart*>(source) != nullptr) return part;

  const auto file = new_file(source->layout());
  const auto link = [from = source->files().paths, to = file->path()](Drive& drive, int) {
    return at_any_path(from, [&](const std::string& path) { return drive.link(path, to); });
  };
  const DriveMask online = drives_.online();
  XLFS_TRY(drives_.check_write_quorum(online));
  const DriveMask trusted = may_be_unflushed(size) ? online & drives_.current() : online;
  const DriveMask linked = drives_.run(trusted, link).succeeded;
  if (linked != online) return rewrite(part);
  file->drives = linked.bits();
  return std::make_shared<StagedPart>(reader_, file, size, part->id(), true);
}

Result<void> Staging::flush(std::span<const PartPtr> parts) {
  FlushList list;
  std::vector<const StagedPart*> staged;
  for (const PartPtr& part : parts) {
    const auto* own = dynamic_cast<const StagedPart*>(as_file_part(part.get()));
    if (own == nullptr || own->is_flushed() || own->size_bytes() == 0) continue;
    staged.push_back(own);
    list.add(own->file().path());
    if (own->file().flushed_bytes == 0) list.add(paths::kStaged);
    if (!drives_.check_write_quorum(DriveMask(own->file().drives) & drives_.online())) {
      // Too few of the drives that the part was written to are still online.
      XLFS_TRY(drives_.check_write_quorum(drives_.online()));
      XLFS_TRY(repair(*own));
      own->file().drives = drives_.online().bits();
      list.add(paths::kStaged);
    }
  }
  const DriveMask flushed = list.flush(drives_, drives_.online());
  for (const StagedPart* part : staged) {
    StagedFile& file = part->file();
    XLFS_TRY(drives_.check_write_quorum(DriveMask(file.drives &= flushed.bits())));
    if (file.flushed_bytes < part->size_bytes()) file.flushed_bytes = part->size_bytes();
  }
  return {};
}

Result<void> Staging::repair(const StagedPart& part) {
  const Layout& layout = part.layout();
  const std::string path = part.file().path();
  for (uint64_t block = 0; block < layout.block_count(part.size_bytes()); ++block) {
    const uint64_t offset = layout.file_offset(block);
    const uint64_t block_size = layout.block_size(part.size_bytes(), block);
    const uint64_t size = layout.shard_size(block_size);
    const auto verify = [path, offset, size](Drive& drive, int) -> Result<void> {
      const std::string frame = XLFS_TRY(read_range(drive, path, offset, kHashBytes + size));
      if (is_sound_frame(frame, size)) return {};
      return Error(ErrorCode::kCorrupt, "bad shard");
    };
    const DriveMask sound = drives_.run(drives_.reachable(), verify).succeeded;
    if (sound.count() < layout.data) {
      return Error(ErrorCode::kCorrupt, "a part that was never flushed did not survive the crash");
    }
    const DriveMask torn = drives_.online() - sound;
    if (torn.empty()) continue;
    const auto bytes = std::make_shared<std::string>(block_size, '\0');
    XLFS_TRY(part.read(block * layout.block_bytes, *bytes));
    drives_.write(torn, [path, offset, layout, bytes](Drive& drive, int position) -> Result<void> {
      auto file = drive.open(path, Drive::Open::kExisting);
      if (file.is(ErrorCode::kNotFound)) file = drive.open(path, Drive::Open::kCreate);
      const std::string frame = encode_shard_file(layout, position, *bytes);
      return XLFS_TRY(file)->write(offset, std::array<std::string_view, 1>{frame});
    });
  }
  return {};
}

Result<PartPtr> Staging::recover(const PartReference& found, bool flushed,
                                 std::string_view directory) {
  if (found.layout.drives() != drives_.size()) {
    return Error(ErrorCode::kCorrupt, "a staged part is of another set of drives");
  }
  const auto file = pin_file(directory, found.name, found.layout);
  const auto part =
      std::make_shared<StagedPart>(reader_, file, found.size_bytes, found.id, found.whole);
  if (!flushed) XLFS_TRY(repair(*part));

  const auto check = [path = file->path(), size = found.layout.file_size(found.size_bytes)](
                         Drive& drive, int) -> Result<void> {
    if (XLFS_TRY(drive.stat(path, Drive::Wait::kAllowed)).size_bytes >= size) return {};
    return Error(ErrorCode::kCorrupt, "short file");
  };
  const DriveMask whole = drives_.run(drives_.reachable(), check).succeeded;
  // Only a drive that was online has had its shards repaired.
  file->drives = (whole & drives_.online()).bits();
  if (flushed) file->flushed_bytes = found.size_bytes;
  return part;
}

}  // namespace xlfs
