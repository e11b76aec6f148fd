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
  // A version that was asked for by its id stays as it is, whatever becomes of its key.
  const std::lock_guard lock(mutex_);
  if (!location.object->is_pinned) add_source(source);
  return parts;
}

std::shared_ptr<const OpenVersion> OpenObjects::open(const Location& location,
                                                     std::string_view key) {
  OpenVersion opened{location.bucket, std::string(key), version_of(location.key, *location.object),
                     parts_of(location)};
  for (const PartPtr& part : opened.parts) {
    const auto number = static_cast<uint32_t>(opened.version.parts.size() + 1);
    opened.version.parts.push_back({number, part->size_bytes(), part->id()});
  }
  return std::make_shared<const OpenVersion>(std::move(opened));
}

std::optional<Location> OpenObjects::source_of(const PutVersion& put) {
  if (!put.same_bytes_as || put.same_bytes_as->parts.empty()) return std::nullopt;
  const auto origin = origin_of(*put.same_bytes_as->parts.front());
  return origin ? std::optional(origin->location) : std::nullopt;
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
    if (await_move_) XLFS_TRY(await_move_(location->bucket, location->key));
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

std::string OpenObjects::next_key_of(const Source& source, const Replacement& change) const {
  if (!change.moved_to.empty()) return change.moved_to;
  return change.successor != nullptr && is_same_file(*source.location, *change.successor)
             ? change.key
             : "";
}

Result<void> OpenObjects::copy_for_readers(const std::vector<Replacement>& write) {
  std::unique_lock lock(mutex_);
  std::vector<std::pair<SourcePtr, std::string>> doomed;
  for (const Replacement& change : write) {
    for (SourcePtr& source : sources_at(change.path(), change.etag)) {
      // A versioned bucket keeps the old object anyway.
      if (source->location->object->version_id.empty() && next_key_of(*source, change).empty())
        doomed.emplace_back(std::move(source), change.path());
    }
  }
  lock.unlock();
  for (const auto& [source, path] : doomed) {
    const Result<void> copied = copy_out(source);
    if (copied || copied.is(ErrorCode::kStale)) continue;
    if (is_outage(copied.error())) return copied;
    logger_.warn("programs that have the old ", path,
                 " open can no longer read it: ", copied.error().message);
  }
  return {};
}

Result<void> OpenObjects::replace(const std::vector<Replacement>& write,
                                  const std::function<Result<Stored>()>& send) {
  std::unique_lock lock(mutex_);
  std::vector<std::multiset<std::string>::iterator> marks;
  for (const Replacement& change : write) marks.push_back(being_replaced_.insert(change.path()));
  lock.unlock();
  const Result<Stored> sent = send();
  lock.lock();
  // All followers are found before any moves, since files may swap their keys.
  std::map<SourcePtr, Location> followers;
  const auto follow = [&](const SourcePtr& source, const std::string& bucket, std::string key) {
    if (const auto stored = sent->find(key); stored != sent->end() && stored->second)
      followers.try_emplace(source, Location{bucket, std::move(key), stored->second});
  };
  for (size_t i = 0; sent && i < write.size(); ++i) {
    const Replacement& change = write[i];
    for (const SourcePtr& source : sources_at(change.path(), change.etag))
      follow(source, change.bucket, next_key_of(*source, change));
    const auto base = change.successor != nullptr ? base_of(*change.successor) : nullptr;
    if (!base || base->object->is_pinned || path_of(*base) == change.path()) continue;
    for (const SourcePtr& source : sources_at(path_of(*base), base->object->etag))
      follow(source, change.bucket, change.key);
  }
  for (const auto& [source, location] : followers) relocate(source, location);
  for (const auto mark : marks) being_replaced_.erase(mark);
  replaced_.notify_all();
  if (!sent) return sent.error();
  return {};
}

void OpenObjects::relocate(const SourcePtr& source, const Location& to) {
  const auto old = std::exchange(source->location, std::make_shared<const Location>(to));
  if (path_of(*old) != path_of(to)) add_source(source);
}

void OpenObjects::note_moved(const std::string& bucket, std::string_view from,
                             std::string_view to) {
  const std::string prefix = concat(bucket, '/', from);
  const std::lock_guard lock(mutex_);
  std::set<SourcePtr> moved;
  for (auto it = sources_.lower_bound(prefix);
       it != sources_.end() && it->first.starts_with(prefix); ++it) {
    if (const SourcePtr source = it->second.lock();
        source && path_of(*source->location) == it->first)
      moved.insert(source);
  }
  for (const SourcePtr& source : moved) {
    // The version at the new key has another id.
    auto object = std::make_shared<RemoteObject>(*source->location->object);
    object->version_id.clear();
    relocate(source, {bucket, concat(to, source->location->key.substr(from.size())), object});
  }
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
