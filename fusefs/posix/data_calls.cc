#include "fusefs/posix/data_calls.h"

#include <algorithm>
#include <future>

#include "engine/parts/part_kinds.h"
#include "fusefs/journal/replay.h"
#include "fusefs/journal/stream.h"
#include "fusefs/mapping/store_path.h"

namespace xlfs {
namespace {

// A file that settles while it is mended has a new version, which must be mended in turn.
constexpr int kMaxMendsPerRead = 3;
// FUSE's reply to a copy has only 32 bits for the length.
constexpr uint64_t kMaxCopyBytes = kGiB;
// How far all writers together may be ahead of the threads that code their bytes, and how many such
// threads there may be. Bytes that wait take memory, and any other call has to journal them.
constexpr uint64_t kMaxUnfedBytes = 4 * kMiB;
constexpr int kMaxFeeders = 8;
constexpr uint64_t kLeastBytesCopiedUnlocked = 16 * kKiB;

Error replaced() {
  return Error(ErrorCode::kStale, "the file was replaced");
}

// Bytes that xlfs cannot decode, such as those under a client's own key, can only be replaced
// whole. A version that mixed them with new bytes could be read by nobody.
Result<void> check_decodable(const Content& content) {
  for (const Extent& first : content.slice(0, 1)) {
    const auto* const unreadable = dynamic_cast<const UnreadablePart*>(first.part.get());
    if (unreadable != nullptr && unreadable->source()) return unreadable->why();
  }
  return {};
}

}  // namespace

// Drops a handle from add_handle() at the end of a scope. The tree must be locked by then.
class DataCalls::OpenFile {
 public:
  OpenFile(DataCalls& calls, Node& node) : calls_(calls), node_(node) {}
  ~OpenFile() { calls_.drop_handle(node_); }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

 private:
  DataCalls& calls_;
  Node& node_;
};

Result<NodePtr> DataCalls::open_node(NodeId id) const {
  NodePtr found = XLFS_TRY(nodes_.node(id));
  if (!found->file || found->file->handles == 0) {
    return invalid("the file is not open");
  }
  return found;
}

// A damaged file can be opened for writing, because the kernel must open a file to truncate it.
Result<void> DataCalls::open_damaged(TreeLock& lock, Node& node, bool for_writing) {
  XLFS_TRY(settler_.wait_for_batch(lock, node));
  if (node.stored.empty()) return replaced();
  const std::string path = node.stored[0].path;
  const auto found = lock.unlocked([&] {
    if (StoreRepair* const repair = backing_.repair())
      repair->mend_key(bucket_of(path), key_of(path));
    return store_.stat(bucket_of(path), key_of(path));
  });
  if (!node.is_damaged()) return {};
  if (!found.is(ErrorCode::kCorrupt)) {
    // The file has been repaired or replaced, and the kernel must look it up again.
    if (node.unsettled) return damaged_file(path);
    foreign_.displace(node.shared_from_this());
    return replaced();
  }
  if (!for_writing) return damaged_file(path);
  if (node.file) return {};
  node.file = std::make_unique<FileState>();
  node.file->content.put({.length = node.size_bytes,
                          .part = std::make_shared<AbsentPart>("", damaged_file(path).message)});
  // It is no longer known whether the file was encrypted, so it is encrypted if that is possible.
  node.file->stored_is_encrypted = backing_.can_encrypt();
  return {};
}

// Asking for the version by its id lets a site's store read fewer drives. Null if that fails.
std::shared_ptr<const OpenVersion> DataCalls::open_known(const StoredName& name) const {
  StoreHistory* const history = backing_.history();
  if (history == nullptr || name.stamp == Timestamp()) return nullptr;
  auto opened = history->open(bucket_of(name.path), key_of(name.path), name.version);
  return opened && (*opened)->version.stamp == name.stamp ? opened.take() : nullptr;
}

Result<void> DataCalls::add_handle(TreeLock& lock, Node& node, bool for_writing) {
  if (node.is_directory()) return Error(ErrorCode::kIsDirectory, "a directory");
  if (node.is_damaged()) XLFS_TRY(open_damaged(lock, node, for_writing));
  if (node.at) node.at->renew();
  while (!node.file) {
    XLFS_TRY(settler_.wait_for_batch(lock, node));
    if (node.file) break;
    if (node.stored.empty()) return replaced();
    const StoredName name = node.stored[0];
    const bool is_past = node.at != nullptr;
    bool is_damaged = false;
    auto opened = tree_.read_unlocked(lock, [&]() -> Result<std::shared_ptr<const OpenVersion>> {
      if (auto ready = open_ahead_.take(name)) return ready;
      if (auto known = is_past ? nullptr : open_known(name)) return known;
      if (is_past) return backing_.open_past(bucket_of(name.path), key_of(name.path), name.version);
      auto current = store_.open(bucket_of(name.path), key_of(name.path));
      if (current.is(ErrorCode::kCorrupt) && backing_.repair() != nullptr &&
          backing_.repair()->mend_key(bucket_of(name.path), key_of(name.path)))
        current = store_.open(bucket_of(name.path), key_of(name.path));
      is_damaged = !current && backing_.is_damage(current.error()) &&
                   store_.stat(bucket_of(name.path), key_of(name.path)).is(ErrorCode::kCorrupt);
      return current;
    });
    const StoredName* const still = node.stored_at(name.path);
    if (node.file || still == nullptr || still->stamp != name.stamp || still->etag != name.etag ||
        (node.unsettled && node.unsettled->in_batch)) {
      continue;
    }
    // The drives have shown what the lookup did not, so the kernel must look the name up again.
    if ((is_damaged || opened.is(ErrorCode::kNotFound)) && !is_past && !node.unsettled &&
        tree_.traits().reports_changes) {
      tree_.note_store_change(name.path);
      foreign_.displace(node.shared_from_this());
      return replaced();
    }
    if (opened.is(ErrorCode::kNotFound, ErrorCode::kNoSuchVersion)) return replaced();
    const auto version = XLFS_TRY(opened);
    if (!name.may_be(tree_.reader().place_of(name.path, version->version))) {
      // S3 or a peer has just replaced the file, and ForeignChanges has yet to hear of it.
      tree_.note_store_change(name.path);
      if (!node.unsettled) foreign_.displace(node.shared_from_this());
      return replaced();
    }
    node.file = std::make_unique<FileState>(
        FileState{.content = Content(version->parts),
                  .stored_bytes = version->version.size_bytes,
                  .stored_is_encrypted = is_encrypted(version->version)});
    if (node.file->content.size() != node.size_bytes) {
      node.file.reset();
      return Error(ErrorCode::kUnsupported, name.path, " is compressed or encrypted");
    }
    node.file->note_stored(version);
    held_files_.count(node);
    node.file->carried = backing_.fields_to_carry(version->version);
  }
  ++node.file->handles;
  return {};
}

void DataCalls::drop_handle(Node& node) {
  --node.file->handles;
  overlay_.closed(node);
  if (!node.file) held_files_.count(node);
}

Result<void> DataCalls::open(NodeId id, bool for_writing, bool write_only) {
  TreeLock lock(tree_.mutex());
  const NodePtr opened = XLFS_TRY(nodes_.node(id));
  if (for_writing && (opened->at || options_.read_only)) {
    return Error(ErrorCode::kReadOnly, "read-only");
  }
  if (tree_.may_be_outdated(*opened) && !opened->stored.empty()) {
    const std::string path = opened->stored[0].path;
    const bool will_be_read = !write_only && !opened->file && !opened->was_opened;
    XLFS_TRY(lock.unlocked([&] { return backing_.refresh(path, will_be_read); }));
    XLFS_TRY(tree_.revalidate(lock, *opened));
  }
  const bool reports_changes = tree_.traits().reports_changes;
  // ESTALE makes the kernel look the path up again.
  if (opened->displaced && (for_writing || !reports_changes)) return replaced();
  if (for_writing) XLFS_TRY(admission_.ask_guards(*opened, {}, 0));
  if (!for_writing) open_ahead_.note_open(*opened);
  XLFS_TRY(add_handle(lock, *opened, for_writing));
  if (for_writing) ++opened->file->writers;
  opened->was_opened = true;
  held_files_.make_room(lock);
  return {};
}

void DataCalls::release(NodeId id, bool for_writing) {
  TreeLock lock(tree_.mutex());
  const auto found = open_node(id);
  if (!found) return;
  Node& closed = **found;
  FileState& file = *closed.file;
  if (for_writing) catch_up(lock, closed);
  if (for_writing && file.writers == 1 && file.stream) {
    // Finishing the last part now saves the settler from writing it again.
    if (closed.is_live() && closed.unsettled && file.stream->last == closed.size_bytes) {
      feed(lock, closed, true);
    }
    file.stream.reset();
  }
  if (for_writing && --file.writers == 0) {
    if (closed.unsettled) closed.unsettled->touched = steady_now();
    // S3 or a peer may be replacing the file, and then there is nothing to finish.
    if (file.stored_is_checkpoint && !closed.unsettled) fence_.wait_for_node(lock, closed);
    if (!closed.unsettled && file.writers == 0) settler_.finish_checkpoint(*found);
  }
  drop_handle(closed);
  nodes_.drop_if_unused(id);
  // A shared mapping may have been written since the last close.
  if (for_writing) (void)journal_.publish(lock);
}

bool DataCalls::mend(TreeLock& lock, Node& node, uint64_t offset, uint64_t size_bytes) {
  StoreRepair* const repair = backing_.repair();
  if (repair == nullptr || !settler_.wait_for_batch(lock, node) || node.stored.empty())
    return false;
  const StoredName name = node.stored[0];
  const auto mended = lock.unlocked([&] {
    return repair->mend_bytes(bucket_of(name.path), key_of(name.path), name.version, name.stamp,
                              offset, size_bytes);
  });
  if (!mended || !node.file) return false;
  // If the file has settled meanwhile, the caller's next try mends its new version.
  if (!node.stored.empty() && node.stored[0].path == name.path &&
      node.stored[0].stamp == name.stamp) {
    node.file->content.adopt(Content(mended->parts), kStoredTick);
    node.file->note_stored(mended);
  }
  return true;
}

Result<ReadPieces> DataCalls::read(NodeId id, uint64_t offset, std::span<char> out) {
  std::vector<Extent> extents;
  {
    const TreeLock lock(tree_.mutex());
    const NodePtr opened = XLFS_TRY(open_node(id));
    if (opened->at) opened->at->renew();
    extents = opened->file->content.slice(offset, offset + out.size());
  }
  if (extents.empty()) return ReadPieces();
  const auto is_at_hand = [](const Extent& one) { return !one.part || one.part->is_in_memory(); };
  if (!std::ranges::all_of(extents, is_at_hand)) SlowCallWatch::announce();
  Result<ReadPieces> filled = read_pieces(extents, out);
  for (int tries = 0; !filled && is_lost_data(filled.error()) && tries < kMaxMendsPerRead;
       ++tries) {
    TreeLock lock(tree_.mutex());
    const NodePtr opened = XLFS_TRY(open_node(id));
    if (!mend(lock, *opened, offset, out.size())) break;
    extents = opened->file->content.slice(offset, offset + out.size());
    if (extents.empty()) return ReadPieces();
    filled = lock.unlocked([&] { return read_pieces(extents, out); });
  }
  return filled;
}

Result<std::string> DataCalls::read_link(NodeId id) {
  TreeLock lock(tree_.mutex());
  const NodePtr link = XLFS_TRY(nodes_.node(id));
  if (!S_ISLNK(link->attributes.mode)) return invalid("not a symlink");
  if (history_.is_peer_link(*link)) return link->at->name();
  XLFS_TRY(add_handle(lock, *link));
  const OpenFile open(*this, *link);
  std::string target(link->size_bytes, '\0');
  const auto fill = [&] {
    const std::vector<Extent> extents = link->file->content.slice();
    return lock.unlocked([&] { return read_extents(extents, target); });
  };
  Result<void> filled = fill();
  if (!filled && is_lost_data(filled.error()) && mend(lock, *link, 0, target.size()))
    filled = fill();
  XLFS_TRY(filled);
  return target;
}

Result<void> DataCalls::begin_write(TreeLock& lock, const NodePtr& node, uint64_t size_bytes,
                                    uint64_t bytes, ByteRange filled) {
  if (size_bytes > kMaxObjectBytes) return Error(ErrorCode::kTooLarge, "a file may have 5 TiB");
  if (node->is_damaged() && size_bytes > 0) return damaged_file(tree_.any_path_of(*node));
  if (size_bytes > 0) XLFS_TRY(check_decodable(node->file->content));
  XLFS_TRY(admission_.admit(lock, *node, {bytes, 0}));
  XLFS_TRY(admission_.admit_size(lock, *node, size_bytes));
  XLFS_TRY(admission_.quotas().admit_data(lock, *node, filled));
  for (fence_.wait_for_node(lock, *node); node->displaced; fence_.wait_for_node(lock, *node)) {
    XLFS_TRY(names_.revive(lock, node));
  }
  return {};
}

// Bytes that no journal record will have at once are put in kept memory, which saves copying them.
std::shared_ptr<Buffer> DataCalls::buffer_for(TreeLock& lock, const Node& node, uint64_t offset,
                                              std::string_view bytes) {
  const Stream* const stream = node.file->stream.get();
  const bool is_kept =
      !node.is_live() || (stream != nullptr && stream->is_long && stream->last == offset);
  const auto copy = [&] {
    if (!is_kept) return std::make_shared<Buffer>(std::string(bytes), overlay_.buffer_meter());
    auto block = std::make_shared<KeptBlock>(journal_.memory().reserve(bytes.size()));
    bytes.copy(block->room().data(), bytes.size());
    return std::make_shared<Buffer>(std::move(block), overlay_.buffer_meter());
  };
  return bytes.size() < kLeastBytesCopiedUnlocked ? copy() : lock.unlocked_briefly(copy);
}

// One of the limited places for a thread that is going to code a block of a long run of writes. The
// tree must be locked when it is taken and when it is given back.
class DataCalls::Feeder {
 public:
  Feeder(DataCalls& calls, TreeLock& lock) : calls_(calls) {
    while (calls_.feeders_ >= kMaxFeeders) lock.wait(calls_.feeder_left_);
    ++calls_.feeders_;
  }
  ~Feeder() {
    --calls_.feeders_;
    calls_.feeder_left_.notify_one();
  }
  Feeder(const Feeder&) = delete;
  Feeder& operator=(const Feeder&) = delete;

 private:
  DataCalls& calls_;
};

Result<void> DataCalls::write(NodeId id, uint64_t offset, std::string_view bytes,
                              const std::function<void()>& accepted) {
  if (!bytes.empty()) {
    TreeLock lock(tree_.mutex());
    const NodePtr node = XLFS_TRY(open_node(id));
    wait_for_stream(lock, *node, kMaxUnfedBytes / std::max(feeders_, 1));
    std::optional<Feeder> feeder;
    if (const Stream* const run = node->file->stream.get();
        run != nullptr && run->last == offset && !run->is_busy &&
        offset + bytes.size() >= run->fed + kBlockBytes)
      feeder.emplace(*this, lock);
    std::shared_ptr<Buffer> copy = buffer_for(lock, *node, offset, bytes);
    if (node->file->stream && node->file->stream->last != offset) catch_up(lock, *node);
    XLFS_TRY(write(lock, node, offset, std::move(copy)));
    if (has_block_to_feed(*node)) {
      if (accepted) lock.unlocked(accepted);
      // The request has been answered, so it must not be polled for an interruption any more.
      const Interruption never([] { return false; });
      feed(lock, *node, false);
      return {};
    }
  }
  if (accepted) accepted();
  return {};
}

// A failure is ignored, because the bytes are safe in memory and the next call reports the cause.
void DataCalls::feed(TreeLock& lock, Node& node, bool to_end) {
  if (!node.file || !(to_end || has_block_to_feed(node))) return;
  (void)feed_stream(
      lock, backing_, node, [&] { return overlay_.next_tick(); }, to_end);
  overlay_.restaged(node);
}

Result<void> DataCalls::write(TreeLock& lock, const NodePtr& node, uint64_t offset,
                              std::shared_ptr<Buffer> bytes) {
  const uint64_t length = bytes->bytes().size();
  const ByteRange range{offset, offset + length};
  XLFS_TRY(take_stored_bytes(lock, node, range));
  XLFS_TRY(begin_write(lock, node, std::max(range.last, node->size_bytes), length, range));
  FileState& file = *node->file;
  const uint64_t gap_first = std::min(offset, file.content.size());
  file.content.put({.offset = offset,
                    .length = length,
                    .tick = overlay_.next_tick(),
                    .buffer = std::move(bytes)});
  const bool streaming = extend_stream(file, range.first, range.last);
  overlay_.written(node, {gap_first, range.last}, clock_.now(), streaming);
  admission_.note_size(*node);
  return journal_.keep_up(lock);
}

// Puts the stored bytes of a file into the journal, if the backing journals it whole.
Result<void> DataCalls::take_stored_bytes(TreeLock& lock, const NodePtr& node,
                                          ByteRange overwritten) {
  const uint64_t size = node->size_bytes;
  if (!backing_.journals_whole(size) || node->stored.empty() ||
      (overwritten.first == 0 && overwritten.last >= size)) {
    return {};
  }
  if (std::ranges::count(node->file->content.slice(), kStoredTick, &Extent::tick) == 0) return {};
  XLFS_TRY(admission_.admit(lock, *node, {size, 0}));
  XLFS_TRY(admission_.check_fits(*node, node->attributes));
  const std::vector<StoredName> stored = node->stored;
  const std::vector<Extent> now = node->file->content.slice(0, size);
  std::string bytes(now.empty() ? 0 : now.back().end(), '\0');
  XLFS_TRY(lock.unlocked([&] { return read_extents(now, bytes); }));
  if (stored.empty() || node->stored.empty() || node->stored[0].etag != stored[0].etag) return {};
  Content whole;
  const uint64_t length = bytes.size();
  whole.put({.length = length,
             .tick = overlay_.next_tick(),
             .buffer = std::make_shared<Buffer>(std::move(bytes), overlay_.buffer_meter())});
  node->file->content.adopt(whole, kStoredTick, 0, length);
  overlay_.written(node, {0, length}, clock_.now());
  return {};
}

// Writes an extent that is a hole or a staged part.
Result<void> DataCalls::put(TreeLock& lock, const NodePtr& node, Extent extent) {
  catch_up(lock, *node);
  XLFS_TRY(take_stored_bytes(lock, node, {extent.offset, extent.end()}));
  XLFS_TRY(begin_write(lock, node, std::max(extent.end(), node->size_bytes), 0,
                       extent.is_hole() ? ByteRange() : ByteRange{extent.offset, extent.end()}));
  FileState& file = *node->file;
  const ByteRange range{std::min(extent.offset, file.content.size()), extent.end()};
  extent.tick = overlay_.next_tick();
  file.stream.reset();
  file.content.put(std::move(extent));
  overlay_.written(node, range, clock_.now());
  admission_.note_size(*node);
  return {};
}

Result<void> DataCalls::resize(TreeLock& lock, const NodePtr& node, uint64_t size_bytes) {
  if (node->displaced && !node->is_open_for_writing()) return replaced();
  XLFS_TRY(add_handle(lock, *node, true));
  const OpenFile open(*this, *node);
  catch_up(lock, *node);
  if (size_bytes > 0 && size_bytes <= kMaxObjectBytes) XLFS_TRY(take_stored_bytes(lock, node, {}));
  XLFS_TRY(begin_write(lock, node, size_bytes, 0));
  FileState& file = *node->file;
  const ByteRange grown{std::min(size_bytes, file.content.size()), size_bytes};
  file.stream.reset();
  file.content.resize(size_bytes, overlay_.next_tick());
  if (node->attributes.xattrs.erase(std::string(kDamagedXattr)) > 0) {
    node->size_bytes = 0;
    overlay_.changed(node, Overlay::Change::kBytes, clock_.now());
  }
  overlay_.written(node, grown, clock_.now());
  admission_.note_size(*node);
  return {};
}

// Space is checked but cannot be reserved, since a version's bytes are never written in place.
Result<void> DataCalls::allocate(NodeId id, uint64_t offset, uint64_t length, Allocation how) {
  TreeLock lock(tree_.mutex());
  const NodePtr file = XLFS_TRY(open_node(id));
  const uint64_t end = offset + length;
  const bool zeroes = how == Allocation::kZero || how == Allocation::kZeroKeepSize;
  const bool grows = how == Allocation::kExtend || how == Allocation::kZero;
  const uint64_t added = end - std::clamp(file->size_bytes, offset, end);
  XLFS_TRY(begin_write(lock, file, std::max(grows ? end : 0, file->size_bytes),
                       how == Allocation::kZeroKeepSize ? 0 : added,
                       zeroes ? ByteRange() : ByteRange{offset, end}));
  const uint64_t first = zeroes ? offset : file->size_bytes;
  const uint64_t last = grows ? end : std::min(end, file->size_bytes);
  if (first < last) XLFS_TRY(put(lock, file, {.offset = first, .length = last - first}));
  return journal_.publish(lock);
}

Result<uint64_t> DataCalls::copy_range(NodeId from, uint64_t from_offset, NodeId to,
                                       uint64_t to_offset, uint64_t length) {
  TreeLock lock(tree_.mutex());
  const NodePtr target = XLFS_TRY(open_node(to));
  const std::vector<Extent> extents =
      XLFS_TRY(open_node(from))
          ->file->content.slice(from_offset, from_offset + std::min(length, kMaxCopyBytes));
  uint64_t copied = 0;
  const auto copy = [&](const Extent& extent) -> Result<void> {
    if (extent.is_hole() || (extent.is_whole_part() && extent.length > kSmallFileBytes)) {
      Extent shared{.offset = to_offset + copied, .length = extent.length};
      if (!extent.is_hole()) {
        XLFS_TRY(admission_.admit(lock, *target, {0, 1}));
        shared.part = XLFS_TRY(lock.unlocked([&] { return store_.restage(extent.part); }));
      }
      XLFS_TRY(put(lock, target, std::move(shared)));
      copied += extent.length;
      return {};
    }
    for (uint64_t at = extent.offset; at < extent.end(); at += kBlockBytes) {
      const Extent piece = extent.clipped(at, at + kBlockBytes);
      std::string bytes(piece.length, '\0');
      XLFS_TRY(lock.unlocked([&] { return read_extents({piece}, bytes); }));
      XLFS_TRY(write(lock, target, to_offset + copied,
                     std::make_shared<Buffer>(std::move(bytes), overlay_.buffer_meter())));
      feed(lock, *target, false);
      copied += piece.length;
    }
    return {};
  };
  for (const Extent& extent : extents) {
    const Result<void> result = copy(extent);
    if (!result && copied == 0) return result.error();
    if (!result) break;
  }
  return copied;
}

Result<uint64_t> DataCalls::seek(NodeId id, uint64_t offset, bool to_hole) {
  const TreeLock lock(tree_.mutex());
  const auto found = XLFS_TRY(open_node(id))->file->content.seek(offset, to_hole);
  if (!found) return Error(ErrorCode::kNoSuchOffset, "past the last data");
  return *found;
}

// Stages the whole blocks of a run of writes. Call it before the run is ended or journalled, since
// a part that the run left unfinished would be written again, along with any hole that follows.
void DataCalls::catch_up(TreeLock& lock, Node& node) {
  wait_for_stream(lock, node);
  feed(lock, node, false);
}

Result<void> DataCalls::flush(NodeId id) {
  TreeLock lock(tree_.mutex());
  if (const auto found = nodes_.node(id)) {
    Node& closed = **found;
    catch_up(lock, closed);
    if (closed.unsettled) closed.unsettled->closed = overlay_.tick();
  }
  return journal_.publish(lock);
}

// Settles a node, with any renamed directories above it. A directory settles with all below it.
Result<void> DataCalls::settle_now(TreeLock& lock, const NodePtr& node) {
  const auto settle_at = [&](const std::string& path) {
    if (path.empty()) return fence_.settle(lock, {.is_prefix = true}, false);
    return fence_.settle(
        lock, {std::string(bucket_of(path)), std::string(key_of(path)), node->is_directory()},
        !node->is_directory());
  };
  // The node may be renamed meanwhile, by a program or by a conflict.
  for (std::optional<std::string> settled; node->is_live() && !node->at;) {
    const std::string path = tree_.any_path_of(*node);
    if (path == settled) break;
    XLFS_TRY(settle_at(path));
    settled = path;
  }
  return {};
}

Result<std::optional<CutWait>> DataCalls::sync_here(TreeLock& lock, const NodePtr& node) {
  catch_up(lock, *node);
  overlay_.mark_lasting(*node);
  PeerView* const peers = options_.peers;
  // The cut flushes the journal.
  if (peers != nullptr && !node->at && peers->fsync_waits())
    return CutWait{.paths = tree_.paths_of(*node)};
  XLFS_TRY(journal_.flush(lock));
  if (options_.fsync_stores) XLFS_TRY(settle_now(lock, node));
  return std::nullopt;
}

void DataCalls::fsync(NodeId id, std::function<bool()> cancelled,
                      std::function<void(Result<void>)> done) {
  TreeLock lock(tree_.mutex());
  const auto synced = nodes_.node(id);
  auto wait = synced ? sync_here(lock, *synced) : synced.error();
  if (wait && *wait) WaitReason::note(WaitReason::kPeer);
  if (!wait || !*wait)
    return lock.unlocked_briefly([&] { done(wait ? Result<void>() : wait.error()); });
  (*wait)->cancelled = std::move(cancelled);
  // The kernel holds the directory's lock until the call ends.
  const auto kernel = (*synced)->is_directory() ? foreign_.kernel() : nullptr;
  (*wait)->done = [done = std::move(done), kernel](Result<void> outcome) {
    if (kernel) kernel->count_waiting_directory(-1);
    done(std::move(outcome));
  };
  if (kernel) kernel->count_waiting_directory(1);
  cut_queue_.add(std::move(**wait));
}

Result<void> DataCalls::fsync(NodeId id) {
  const auto outcome = std::make_shared<std::promise<Result<void>>>();
  fsync(id, {}, [outcome](Result<void> result) { outcome->set_value(std::move(result)); });
  return outcome->get_future().get();
}

}  // namespace xlfs
