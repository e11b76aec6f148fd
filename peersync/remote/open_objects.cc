#include "peersync/remote/open_objects.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/parts/part_kinds.h"

namespace xlfs::remote {
namespace {

// An object is split into at most this many parts, so the file can grow within S3's part limit.
constexpr uint64_t kMaxPieces = 2000;

std::string path_of(const Location& location) {
  return concat(location.bucket, '/', location.key);
}

}  // namespace

// Where the parts of one open object read from. mutex_ guards all but `progress`.
struct OpenObjects::Source {
  std::shared_ptr<const Location> location;
  // A local copy, which is read instead once the store no longer has the object.
  PartPtr copy;
  BlockReader::Progress progress;
};

class OpenObjects::Piece final : public BoundedPart {
 public:
  Piece(OpenObjects& objects, SourcePtr of, uint64_t at, uint64_t size_bytes)
      : BoundedPart(size_bytes, PartId{Uuid::random()}),
        source(std::move(of)),
        offset(at),
        objects_(objects) {}

  const SourcePtr source;
  const uint64_t offset;

 private:
  Result<void> read_within(uint64_t at, std::span<char> out) const override {
    return objects_.read(*source, offset + at, out);
  }

  OpenObjects& objects_;
};

// The parts are as small as S3 allows, since a change resends the whole of each that it touches.
std::vector<PartPtr> OpenObjects::parts_of(const Location& location) {
  const uint64_t size_bytes = location.object->size_bytes;
  if (size_bytes == 0) return {};
  const auto source = std::make_shared<Source>(Source{std::make_shared<const Location>(location)});
  const uint64_t step = std::max(kMinPartBytes, (size_bytes / kMaxPieces / kMiB + 1) * kMiB);
  std::vector<PartPtr> parts;
  for (uint64_t at = 0; at < size_bytes; at += step) {
    parts.push_back(std::make_shared<Piece>(*this, source, at, std::min(step, size_bytes - at)));
  }
  const std::lock_guard lock(mutex_);
  add_source(source);
  return parts;
}

std::optional<OpenObjects::Origin> OpenObjects::origin_of(const Part& part) {
  const auto* piece = dynamic_cast<const Piece*>(&part);
  const std::lock_guard lock(mutex_);
  if (piece == nullptr || piece->source->copy) return std::nullopt;
  return Origin{*piece->source->location, piece->offset};
}

Result<void> OpenObjects::read(Source& source, uint64_t offset, std::span<char> out) {
  std::unique_lock lock(mutex_);
  while (!source.copy) {
    const std::shared_ptr<const Location> location = source.location;
    lock.unlock();
    if (offset + out.size() > location->object->size_bytes) {
      return Error(ErrorCode::kStale, path_of(*location), " was truncated");
    }
    Result<void> done = blocks_.read(*location, offset, out, &source.progress);
    if (!done.is(ErrorCode::kStale)) return done;
    lock.lock();
    const auto has_moved = [&] { return source.copy || source.location != location; };
    const std::string path = path_of(*location);
    XLFS_TRY(
        wait_for(replaced_, lock, [&] { return has_moved() || !being_replaced_.contains(path); }));
    if (!has_moved()) return done;
  }
  const PartPtr copy = source.copy;
  lock.unlock();
  return copy->read(offset, out);
}

Result<void> OpenObjects::copy_out(const SourcePtr& source) {
  std::unique_lock lock(mutex_);
  const Location from = *source->location;
  lock.unlock();
  const uint64_t size_bytes = from.object->size_bytes;
  std::string block(std::min(size_bytes, kBlockBytes), '\0');
  PartPtr copy;
  if (size_bytes <= kBlockBytes) {
    XLFS_TRY(blocks_.read(from, 0, block, nullptr));
    copy = std::make_shared<MemoryPart>(std::make_shared<const std::string>(std::move(block)),
                                        PartId{Uuid::random()});
  } else {
    XLFS_TRY(staged_.check_room(size_bytes));
    const auto writer = XLFS_TRY(staged_.stage(false));
    BlockReader::Progress progress;
    for (uint64_t at = 0; at < size_bytes; at += block.size()) {
      // The last reader has closed the file, so no copy is needed.
      if (source.use_count() == 1) return {};
      block.resize(std::min(kBlockBytes, size_bytes - at));
      XLFS_TRY(blocks_.read(from, at, block, &progress));
      XLFS_TRY(writer->append(block));
    }
    copy = XLFS_TRY(writer->finish());
  }
  lock.lock();
  source->copy = std::move(copy);
  return {};
}

std::vector<OpenObjects::SourcePtr> OpenObjects::sources_at(const std::string& path,
                                                            std::string_view etag) {
  std::vector<SourcePtr> found;
  for (auto [it, end] = sources_.equal_range(path); it != end;) {
    SourcePtr source = it->second.lock();
    const bool is_here =
        source && !source->copy && path_of(*source->location) == path && !contains(found, source);
    it = is_here ? std::next(it) : sources_.erase(it);
    if (is_here && source->location->object->etag == etag) found.push_back(std::move(source));
  }
  return found;
}

void OpenObjects::add_source(const SourcePtr& source) {
  if (sources_.size() >= sweep_at_) {
    std::erase_if(sources_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * sources_.size() + 64;
  }
  sources_.emplace(path_of(*source->location), source);
}

Result<void> OpenObjects::copy_for_readers(const Target& target, const PutVersion* successor) {
  std::unique_lock lock(mutex_);
  std::vector<SourcePtr> doomed = sources_at(target.path(), target.etag);
  std::erase_if(doomed, [&](const SourcePtr& source) {
    // A versioned bucket keeps the old object anyway.
    return !source->location->object->version_id.empty() ||
           (successor != nullptr && is_same_file(*source->location, *successor));
  });
  lock.unlock();
  for (const SourcePtr& source : doomed) {
    const Result<void> copied = copy_out(source);
    if (copied || copied.is(ErrorCode::kStale)) continue;
    if (is_outage(copied.error())) return copied;
    logger_.warn("programs that have the old ", target.path(),
                 " open can no longer read it: ", copied.error().message);
  }
  return {};
}

Result<ObjectPtr> OpenObjects::replace(const Target& target, const PutVersion* successor,
                                       const std::function<Result<ObjectPtr>()>& send) {
  std::unique_lock lock(mutex_);
  const auto mark = being_replaced_.insert(target.path());
  lock.unlock();
  Result<ObjectPtr> sent = send();
  lock.lock();
  if (sent && successor != nullptr) {
    std::vector<SourcePtr> followers = sources_at(target.path(), target.etag);
    std::erase_if(followers, [&](const SourcePtr& source) {
      return !is_same_file(*source->location, *successor);
    });
    if (const auto base = base_of(*successor); base && path_of(*base) != target.path()) {
      for (SourcePtr& source : sources_at(path_of(*base), base->object->etag)) {
        followers.push_back(std::move(source));
      }
    }
    const auto stored =
        std::make_shared<const Location>(Location{target.bucket, target.key, *sent});
    for (const SourcePtr& source : followers) {
      const bool moves = path_of(*std::exchange(source->location, stored)) != target.path();
      if (moves) add_source(source);
    }
  }
  being_replaced_.erase(mark);
  replaced_.notify_all();
  return sent;
}

// The object from which the new version keeps a part at its old offset, or null.
std::shared_ptr<const Location> OpenObjects::base_of(const PutVersion& put) const {
  uint64_t offset = 0;
  for (const PartPtr& part : bytes_of(put)) {
    const auto* piece = dynamic_cast<const Piece*>(part.get());
    if (piece != nullptr && !piece->source->copy && piece->offset == offset) {
      return piece->source->location;
    }
    offset += part->size_bytes();
  }
  return nullptr;
}

// In the same file, whatever is still read through the old parts keeps its offset in the successor.
bool OpenObjects::is_same_file(const Location& old, const PutVersion& successor) const {
  if (const auto base = base_of(successor)) return path_of(*base) == path_of(old);
  const ObjectVersion version = version_of(old.key, *old.object);
  const std::string_view inode = value_of(version.system, keys::kInode);
  return !inode.empty() && inode == value_of(successor.system, keys::kInode);
}

}  // namespace xlfs::remote
