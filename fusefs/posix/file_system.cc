// The calls of FileSystem that find and list nodes.

#include "fusefs/posix/file_system.h"

#include "fusefs/mapping/inode_number.h"
#include "fusefs/mapping/name_escape.h"
#include "fusefs/mapping/store_path.h"
#include "fusefs/posix/present_rights.h"
#include "fusefs/posix/workings.h"

namespace xlfs {
namespace {

constexpr std::string_view kHistoryName = ".at";
constexpr size_t kSheddingsPerTurnover = 200;
constexpr uint64_t kDotEntries = 2;
constexpr uint64_t kDirectorySize = 4096;
// Programs size their buffers by it, and each call costs a round trip.
constexpr uint64_t kPreferredIoBytes = 128 * kKiB;
// On drives, the kernel is told of every change that it did not make itself, except a purge of the
// past.
constexpr std::chrono::hours kPresentLifetime(24);
constexpr std::chrono::seconds kPastLifetime(1);

timespec to_timespec(FileTime time) {
  return {.tv_sec = time.seconds, .tv_nsec = time.nanoseconds};
}

// 1 is the usual word for "unknown", which stops find(1) from drawing conclusions.
nlink_t link_count(const Node& node) {
  if (!node.is_directory()) return node.name_count();
  if (!node.is_live() && !node.at) return 0;
  return node.directory->subdirectories ? 2 + *node.directory->subdirectories : 1;
}

Error stale() {
  return {ErrorCode::kStale, "the file is gone"};
}

}  // namespace

FileSystem::FileSystem(Workings& workings, NodePtr root) : the_(workings), root_(std::move(root)) {
  Attributes attributes = the_.tree.top()->attributes;
  attributes.mode = S_IFDIR | 0555;
  history_ = the_.tree.make(inode_of(kHistoryName, nullptr), std::move(attributes));
  history_->at = std::make_shared<const HistoryView>(Timestamp());
}

void FileSystem::attach(std::shared_ptr<KernelCache> kernel) {
  const TreeLock lock(the_.tree.mutex());
  if (!kernel) {
    moments_in_use_.clear();
    for (const auto& [id, node] : std::exchange(referenced_, {})) {
      node->kernel_references = 0;
      if (!node->file) continue;
      node->file->handles = node->file->writers = 0;
      the_.overlay.closed(*node);
    }
  }
  the_.foreign.set_kernel(std::move(kernel), root_->id);
}

Result<NodePtr> FileSystem::node(NodeId id) const {
  if (id == kMountRoot) return root_;
  const auto found = referenced_.find(id);
  if (found == referenced_.end()) return stale();
  return found->second;
}

Result<NodePtr> FileSystem::directory(NodeId id) const {
  NodePtr found = XLFS_TRY(node(id));
  if (!found->is_directory()) return Error{ErrorCode::kNotDirectory, "not a directory"};
  return found;
}

NodeStatus FileSystem::describe(const Node& node) const {
  NodeStatus status{.id = &node == root_.get() ? kMountRoot : node.id,
                    .lifetime = lifetime_of(node),
                    .is_past = node.at && &node != history_.get()};
  struct stat& stat = status.stat;
  const Attributes& attributes = node.attributes;
  stat.st_ino = static_cast<uint64_t>(node.inode);
  stat.st_mode = attributes.mode;
  stat.st_nlink = link_count(node);
  stat.st_uid = attributes.uid;
  stat.st_gid = attributes.gid;
  stat.st_rdev = attributes.device;
  stat.st_size = static_cast<off_t>(node.is_directory() ? kDirectorySize : node.size_bytes);
  stat.st_blksize = kPreferredIoBytes;
  stat.st_blocks = static_cast<blkcnt_t>((node.data_bytes + 511) / 512);
  stat.st_atim = to_timespec(attributes.atime);
  stat.st_mtim = to_timespec(attributes.mtime);
  stat.st_ctim = to_timespec(attributes.ctime);
  return status;
}

std::chrono::milliseconds FileSystem::lifetime_of(const Node& node) const {
  if (the_.options.shared != nullptr) return the_.options.shared->freshness();
  // .at/PEER may be another node at the next lookup.
  if (node.at) return is_peer_link(node) ? std::chrono::seconds(0) : kPastLifetime;
  return kPresentLifetime;
}

std::chrono::milliseconds FileSystem::miss_lifetime(NodeId parent) {
  const TreeLock lock(the_.tree.mutex());
  const auto above = node(parent);
  return above && !(*above)->at ? lifetime_of(**above) : std::chrono::milliseconds(0);
}

Result<void> FileSystem::revalidate(TreeLock& lock, const Node& node) {
  if (!the_.tree.is_shared() || node.unsettled || node.links.empty()) return {};
  const Link link = node.links[0];
  XLFS_TRY(the_.tree.entries_at(lock, link.parent, link.segment));
  return {};
}

NodeStatus FileSystem::refer(const NodePtr& node) {
  if (node != root_ && node->kernel_references++ == 0) {
    if (referenced_.size() >= the_.options.max_nodes) shed_nodes();
    referenced_.emplace(node->id, node);
  }
  return describe(*node);
}

// The kernel keeps nodes until it is short of memory itself. Ids are random, so the order of the
// table is too, and a walk of a larger tree still finds some of it in memory.
void FileSystem::shed_nodes() {
  const size_t period = the_.options.max_nodes / kSheddingsPerTurnover + 1;
  if (++added_since_shedding_ < period || !the_.foreign.kernel()) return;
  added_since_shedding_ = 0;
  std::vector<KernelCache::Surplus> surplus;
  // Twice as many as were added, since some are in use.
  for (size_t seen = 0; seen < 2 * period && !referenced_.empty();) {
    const size_t bucket = next_bucket_++ % referenced_.bucket_count();
    for (auto it = referenced_.begin(bucket); it != referenced_.end(bucket); ++it, ++seen) {
      const Node& node = *it->second;
      if (node.unsettled || node.file || (node.directory && !node.directory->children.empty()))
        continue;
      surplus.push_back({node.id});
      // Dropping a directory's entry would cut off the programs that are in it.
      if (node.directory || node.links.empty()) continue;
      const Link& link = node.links[0];
      surplus.back().parent = link.parent == root_ ? kMountRoot : link.parent->id;
      surplus.back().name = link.name;
    }
  }
  the_.foreign.kernel()->prune(std::move(surplus));
}

void FileSystem::forget(NodeId id, uint64_t references) {
  const TreeLock lock(the_.tree.mutex());
  const auto found = referenced_.find(id);
  if (found == referenced_.end()) return;
  Node& node = *found->second;
  node.kernel_references -= std::min(references, node.kernel_references);
  // The kernel may send a file's last release after its forget.
  if (node.kernel_references == 0 && !(node.file && node.file->handles > 0)) {
    referenced_.erase(found);
  }
}

Result<NodeStatus> FileSystem::lookup(NodeId parent, std::string_view name,
                                      const CommandFinder& command) {
  TreeLock lock(the_.tree.mutex());
  if (name == ".") return refer(XLFS_TRY(find_by_id(lock, parent)));
  const NodePtr above = XLFS_TRY(directory(parent));
  if (name == "..") {
    if (above == root_ || above == history_) return refer(root_);
    if (above->links.empty()) return stale();
    return refer(above->links[0].parent);
  }
  const std::string asker =
      above == history_ && command
          ? lock.unlocked_briefly([&] { return command(concat(kHistoryName, '/', name)); })
          : "";
  const NodePtr found =
      XLFS_TRY(asker.empty() ? find(lock, above, name) : find_moment_for(lock, name, asker));
  if (!found) return Error{ErrorCode::kNotFound, "no such file"};
  return refer(found);
}

Result<NodePtr> FileSystem::find(TreeLock& lock, const NodePtr& parent, std::string_view name) {
  const size_t suffix = name.ends_with(kShadowSuffix) ? kShadowSuffix.size() : 0;
  if (name.size() - suffix > kMaxNameBytes) {
    return Error{ErrorCode::kNameTooLong, "a name may have 255 bytes"};
  }
  if (parent == history_) return find_moment(lock, name);
  NodePtr found = XLFS_TRY(the_.tree.find(lock, parent, name));
  const bool is_history = !found && parent == root_ && name == kHistoryName;
  return is_history && !the_.tree.is_shared() ? history_ : found;
}

Result<NodePtr> FileSystem::find_by_id(TreeLock& lock, NodeId id) {
  if (auto known = node(id)) return known;
  InodeIndex* const index = the_.options.inode_index;
  for (int attempt = 0; attempt < 2 && index != nullptr; ++attempt) {
    NodePtr found = the_.tree.node(id);
    if (found && found->is_live()) return found;
    // The index learns of a rename when it settles.
    if (attempt > 0)
      XLFS_TRY(the_.settler.settle(lock, [this] { return the_.overlay.nodes(); },
                                   {.is_cut = true, .skips_parked = true}));
    const auto path =
        lock.unlocked([&] { return index->find(InodeNumber{static_cast<uint64_t>(id)}); });
    if (!path || root_->stored.empty() || !path->starts_with(root_->stored[0].path)) break;
    const std::vector<std::string_view> segments = split(*path, '/');
    found = the_.tree.top();
    for (size_t i = 0; found && i < segments.size() && !segments[i].empty(); ++i) {
      const Tree::Entries entries = XLFS_TRY(the_.tree.entries_at(lock, found, segments[i]));
      found = i + 1 < segments.size() ? entries.directory.node : entries.file.node;
    }
    if (found && found->id == id) return found;
  }
  const NodePtr unsettled = the_.tree.node(id);
  if (unsettled && unsettled->is_live()) return unsettled;
  return stale();
}

Result<NodeStatus> FileSystem::status(NodeId id) {
  TreeLock lock(the_.tree.mutex());
  const NodePtr found = XLFS_TRY(node(id));
  // An open file stays as it was opened. The root must answer in an outage, or it could not be
  // unmounted.
  if (the_.tree.is_shared() && found != root_ && !(found->file && found->file->handles > 0)) {
    XLFS_TRY(revalidate(lock, *found));
    if (found->displaced) return stale();
  }
  return describe(*found);
}

// Each segment has two offsets, for a directory and a file.
Result<void> FileSystem::read_directory(NodeId id, DirectoryCursor& cursor, uint64_t offset,
                                        bool counts, const DirectorySink& sink) {
  TreeLock lock(the_.tree.mutex());
  const NodePtr listed = XLFS_TRY(directory(id));
  const bool lists_ahead = the_.options.timers && !the_.tree.is_shared() && !listed->at;
  if ((offset == 0 || !cursor.is_loaded) && listed != history_) {
    if (lists_ahead && !listed->stored.empty()) the_.list_ahead.note_begun(listed->stored[0].path);
    if (listed == root_) XLFS_TRY(revalidate(lock, *listed));
    cursor = {XLFS_TRY(the_.tree.segments(lock, listed)), true};
  }
  for (; offset < kDotEntries; ++offset) {
    const bool is_self = offset == 0 || listed == root_ || listed->links.empty();
    NodeStatus status = describe(is_self ? *listed : *listed->links[0].parent);
    status.id = NodeId{};
    if (!sink(offset == 0 ? "." : "..", &status, offset + 1)) return {};
  }
  const uint64_t start = (offset - kDotEntries) / 2;
  for (uint64_t i = start; i < cursor.segments.size(); ++i) {
    if ((i - start) % Tree::kMaxReadAhead == 0) {
      XLFS_TRY(the_.tree.read_ahead(lock, *listed, std::span(cursor.segments).subspan(i)));
    }
    const uint64_t first = kDotEntries + 2 * i;
    const auto entries = the_.tree.entries_at(lock, listed, cursor.segments[i]);
    if (!entries && is_outage(entries.error())) return entries.error();
    if (!entries) {
      // One bad object must not hide the rest. Looking it up gives the error.
      if (!sink(name_for(cursor.segments[i]), nullptr, first + 2)) return {};
      continue;
    }
    for (uint64_t at = std::max(first, offset); at < first + 2; ++at) {
      const Tree::Entry& entry = at == first ? entries->directory : entries->file;
      if (!entry.node) continue;
      const NodeStatus status = describe(*entry.node);
      if (!sink(entry.name, &status, at + 1)) return {};
      if (counts) refer(entry.node);
      if (lists_ahead && at == first && !entry.node->stored.empty() &&
          cursor.subdirectories.size() < ListAhead::kMaxUpcoming) {
        cursor.subdirectories.push_back(entry.node->stored[0].path);
      }
    }
  }
  if (!cursor.subdirectories.empty())
    the_.list_ahead.note_subdirectories(std::exchange(cursor.subdirectories, {}));
  return {};
}

Result<void> FileSystem::check_past(const PosixCaller& caller, NodeId id, mode_t rights) {
  if (caller.uid == 0) return {};
  TreeLock lock(the_.tree.mutex());
  const auto found = node(id);
  if (!found || !(*found)->at) return {};
  return check_present_rights(lock, {the_.store, the_.tree, the_.options.inode_index}, caller,
                              *found, rights);
}

Result<Capacity> FileSystem::capacity() {
  SlowCallWatch::announce();
  Capacity capacity = XLFS_TRY(the_.store.capacity());
  const TreeLock lock(the_.tree.mutex());
  capacity.free_bytes -= std::min(capacity.free_bytes, the_.overlay.bytes_to_store());
  capacity.free_files -= std::min<uint64_t>(capacity.free_files, the_.overlay.size());
  return capacity;
}

bool FileSystem::can_lock(std::chrono::milliseconds patience) {
  const SteadyTime end = std::chrono::steady_clock::now() + patience;
  while (!std::unique_lock(the_.tree.mutex(), std::try_to_lock).owns_lock()) {
    if (std::chrono::steady_clock::now() > end) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return true;
}

Result<KeyScope> FileSystem::locate(std::string_view path) {
  TreeLock lock(the_.tree.mutex());
  std::vector<std::string_view> names = split(path, '/');
  std::erase_if(names, [](std::string_view name) { return name.empty() || name == "."; });
  std::string located = the_.tree.path_of(*root_);
  NodePtr at = root_;
  for (size_t i = 0; i < names.size(); ++i) {
    const NodePtr parent = at && at->is_directory() ? at : nullptr;
    at = parent ? XLFS_TRY(find(lock, parent, names[i])) : nullptr;
    if (names[i] == ".." || at == history_) {
      return Error{ErrorCode::kInvalidArgument, "give the present path, without .at or .."};
    }
    const bool is_directory = i + 1 < names.size() || located.empty() || (at && at->is_directory());
    std::string segment = segment_for(names[i], is_directory);
    for (const Link& link : at ? at->links : std::vector<Link>()) {
      if (link.parent == parent && link.name == names[i]) segment = link.segment;
    }
    located = child_path(located, segment, is_directory);
  }
  if (located.empty()) return KeyScope{.is_prefix = true};
  return KeyScope{std::string(bucket_of(located)), std::string(key_of(located)),
                  located.ends_with('/')};
}

}  // namespace xlfs
