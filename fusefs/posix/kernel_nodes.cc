#include "fusefs/posix/kernel_nodes.h"

#include "fusefs/journal/kept_node.h"

namespace xlfs {
namespace {

constexpr size_t kSheddingsPerTurnover = 200;

constexpr uint64_t kDirectorySize = 4096;
// Programs size their buffers by it, and each call costs a round trip.
constexpr uint64_t kPreferredIoBytes = 128 * kKiB;
// The kernel is not told of a purge of the past, so it must soon look again.
constexpr std::chrono::seconds kPastLifetime(1);

timespec to_timespec(FileTime time) {
  return {.tv_sec = time.seconds, .tv_nsec = time.nanoseconds};
}

// By convention a directory's count of 1 means "unknown", so find(1) draws no conclusions from it.
nlink_t link_count(const Node& node) {
  if (!node.is_directory()) return node.name_count();
  if (!node.is_live() && !node.at) return 0;
  return node.directory->subdirectories ? 2 + *node.directory->subdirectories : 1;
}

}  // namespace

void KernelNodes::attach(std::shared_ptr<KernelCache> kernel) {
  const TreeLock lock(tree_.mutex());
  if (!kernel) {
    history_.forget_commands();
    for (const auto& [id, node] : std::exchange(referenced_, {})) {
      node->kernel_references = 0;
      node->kept.word(KeptNode::kReferences) = 0;
      if (!node->file) continue;
      node->file->handles = node->file->writers = 0;
      overlay_.closed(*node);
    }
  }
  foreign_.set_kernel(std::move(kernel), root_->id);
  // The last serving process may have ended before the kernel heard that a node was displaced.
  for (const auto& [id, node] : referenced_) {
    if (node->displaced) foreign_.forget_attributes(*node);
  }
}

Result<NodePtr> KernelNodes::node(NodeId id) const {
  if (id == kMountRoot) return root_;
  const auto found = referenced_.find(id);
  if (found == referenced_.end()) return stale();
  return found->second;
}

Result<NodePtr> KernelNodes::directory(NodeId id) const {
  NodePtr found = XLFS_TRY(node(id));
  if (!found->is_directory()) return Error(ErrorCode::kNotDirectory, "not a directory");
  return found;
}

NodeStatus KernelNodes::describe(const Node& node) const {
  NodeStatus status{.id = &node == root_.get() ? kMountRoot : node.id,
                    .lifetime = lifetime_of(node),
                    .is_past = node.at && !history_.is_index(node)};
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

std::chrono::milliseconds KernelNodes::lifetime_of(const Node& node) const {
  if (!node.at) return tree_.traits().cache_lifetime;
  return history_.is_fleeting(node) ? 0s : kPastLifetime;
}

NodeStatus KernelNodes::refer(const NodePtr& node) {
  if (node != root_ && node->kernel_references++ == 0) {
    if (referenced_.size() >= options_.max_nodes) shed_nodes();
    referenced_.emplace(node->id, node);
  }
  // A lookup may have given a hard-linked file one more name in memory.
  if (!node->kept || (node->links.size() > 1 && !node->unsettled)) journal_.keep(*node);
  if (node->kept) node->kept.word(KeptNode::kReferences) = node->kernel_references;
  return describe(*node);
}

// Asks the kernel to forget some nodes, which it would otherwise keep until it is short of memory.
// Ids are random, so the choice is too, and a walk of a larger tree still finds some of it cached.
void KernelNodes::shed_nodes() {
  const size_t period = options_.max_nodes / kSheddingsPerTurnover + 1;
  if (++added_since_shedding_ < period || !foreign_.kernel()) return;
  added_since_shedding_ = 0;
  std::vector<KernelCache::Surplus> surplus;
  // Look at twice as many nodes as were added, since some are in use.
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
  foreign_.kernel()->prune(std::move(surplus));
}

void KernelNodes::forget(NodeId id, uint64_t references) {
  const TreeLock lock(tree_.mutex());
  const auto found = referenced_.find(id);
  if (found == referenced_.end()) return;
  Node& node = *found->second;
  node.kernel_references -= std::min(references, node.kernel_references);
  node.kept.word(KeptNode::kReferences) = node.kernel_references;
  drop_if_unused(id);
}

std::vector<std::string> KernelNodes::stored_paths() const {
  std::vector<std::string> paths;
  for (const auto& [id, node] : referenced_) {
    if (!node->at && !node->stored.empty()) paths.push_back(node->stored[0].path);
  }
  return paths;
}

// The kernel may send a file's last release after its forget.
void KernelNodes::drop_if_unused(NodeId id) {
  const auto found = referenced_.find(id);
  if (found == referenced_.end()) return;
  const Node& node = *found->second;
  if (node.kernel_references == 0 && !(node.file && node.file->handles > 0))
    referenced_.erase(found);
}

}  // namespace xlfs
