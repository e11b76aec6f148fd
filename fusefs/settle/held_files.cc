#include "fusefs/settle/held_files.h"

#include "fusefs/journal/file_parts.h"

namespace xlfs {
namespace {

// Files share one staged part, a pack, of about this size. It lasts until they are all closed.
constexpr uint64_t kPackBytes = 2 * kMiB;

// Only a version of one part is ever in memory. Null if this file has no such part.
PartPtr part_in_memory(const Node& node) {
  const PartPtr part = node.file ? node.file->content.any_part() : nullptr;
  return part && part->is_in_memory() ? part : nullptr;
}

}  // namespace

void HeldFiles::count(const Node& node) {
  if (const PartPtr part = part_in_memory(node)) {
    leases_[node.id] = MemoryLease::overdraw(MemoryUse::kOpenFiles, part->size_bytes());
  } else {
    leases_.erase(node.id);
  }
}

// Files are taken in the order of their ids, which are random. So it is seldom a file that is open
// for just a moment.
void HeldFiles::make_room(TreeLock& lock) {
  while (!leases_.empty() && MemoryLease::is_overdrawn(MemoryUse::kOpenFiles)) {
    std::vector<NodePtr> nodes;
    for (uint64_t bytes = 0; bytes < kPackBytes && !leases_.empty();) {
      NodePtr node = tree_.node(leases_.extract(leases_.begin()).key());
      const PartPtr part = node ? part_in_memory(*node) : nullptr;
      if (!part) continue;
      bytes += part->size_bytes();
      nodes.push_back(std::move(node));
    }
    if (nodes.empty() || move_to_drives(lock, nodes)) continue;
    for (const NodePtr& node : nodes) count(*node);
    return;
  }
}

Result<void> HeldFiles::move_to_drives(TreeLock& lock, const std::vector<NodePtr>& nodes) {
  std::vector<PartPtr> held;
  held.reserve(nodes.size());
  for (const NodePtr& node : nodes) held.push_back(part_in_memory(*node));
  const PartPtr pack = XLFS_TRY(lock.unlocked([&] {
    return stage_packed(backing_.store(), Content(held).slice(),
                        {.encrypt = backing_.can_encrypt()});
  }));
  uint64_t start = 0;
  for (size_t i = 0; i < nodes.size(); start += held[i++]->size_bytes()) {
    if (!nodes[i]->file) continue;
    for (Extent& extent : nodes[i]->file->content.slice()) {
      if (extent.part != held[i]) continue;
      extent.part = pack;
      extent.source_offset += start;
      nodes[i]->file->content.put(std::move(extent));
    }
  }
  return {};
}

}  // namespace xlfs
