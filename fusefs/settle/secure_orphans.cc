#include "fusefs/settle/secure_orphans.h"

namespace xlfs {
namespace {

// A large part of a shared store would have to be downloaded, so it stays as it is.
Result<Content> with_own_parts(const Backing& backing, const std::vector<Extent>& extents) {
  Content content;
  std::map<PartPtr, PartPtr> staged;
  for (const Extent& extent : extents) {
    uint64_t offset = extent.offset;
    for (const Slice& slice : flattened(slices_of({extent}))) {
      PartPtr part = slice.part;
      if (!slice.is_hole() && part->reference().empty() &&
          (backing.history() != nullptr || backing.journals_whole(part->size_bytes()))) {
        if (!staged.contains(part)) staged[part] = XLFS_TRY(backing.store().restage(part));
        part = staged[part];
      }
      content.put({.offset = offset,
                   .length = slice.length,
                   .part = part,
                   .source_offset = slice.source_offset});
      offset += slice.length;
    }
  }
  return content;
}

}  // namespace

void secure_orphans(TreeLock& lock, const Backing& backing, Overlay& overlay) {
  for (const NodePtr& node : overlay.orphans()) {
    if (!node->file || !node->file->orphan || std::exchange(node->file->orphan->is_secured, true))
      continue;
    std::vector<Extent> extents = node->file->content.slice();
    std::erase_if(extents, [](const Extent& extent) {
      return extent.tick != kStoredTick || extent.is_hole();
    });
    if (extents.empty()) continue;
    // After a failure the file is as readable as before, unless the process ends.
    const Result<Content> own = lock.unlocked([&] { return with_own_parts(backing, extents); });
    if (!own || !node->file || !node->file->orphan || !node->file->orphan->is_secured) continue;
    for (const Extent& extent : extents)
      node->file->content.adopt(*own, kStoredTick, extent.offset, extent.end());
    overlay.restaged(*node);
  }
}

}  // namespace xlfs
