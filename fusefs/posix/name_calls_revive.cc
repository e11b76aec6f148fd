// What NameCalls does with a write through a handle whose file S3 or a peer has replaced.

#include "fusefs/posix/name_calls.h"

namespace xlfs {
namespace {

// The old version may be gone by the next start, so the journal needs parts of its own.
Result<Content> restage_all(StoreWriter& store, const Content& content, Tick tick) {
  Content staged;
  std::map<PartPtr, PartPtr> parts;
  for (Extent& extent : content.slice()) {
    if (extent.part && !extent.is_hole()) {
      PartPtr& part = parts[extent.part];
      if (!part) part = XLFS_TRY(store.restage(extent.part));
      extent.part = part;
    }
    extent.tick = tick;
    staged.put(std::move(extent));
  }
  return staged;
}

}  // namespace

// The whole file gets a name again, so that neither writer's bytes are lost or mixed. If the other
// writer's version stays in the history, the file takes its own name back, and otherwise a conflict
// name beside it.
Result<void> NameCalls::revive(TreeLock& lock, const NodePtr& node) {
  if (!node->file->displacement) return Error(ErrorCode::kStale, "the file was replaced");
  const Displacement was = *node->file->displacement;
  const Content content = node->file->content;
  const Tick tick = overlay_.next_tick();
  Content staged = XLFS_TRY(lock.unlocked([&] { return restage_all(store_, content, tick); }));

  // If the file's directory was removed too, the file goes to the top of the bucket.
  NodePtr parent = was.link.parent;
  NodePtr occupant;
  std::string name = was.link.name;
  bool keeps_history = false;
  // The search is repeated until it finds a usable name without having released the lock.
  for (bool is_found = false; !is_found;) {
    const uint64_t releases = lock.releases();
    if (!parent->is_live()) parent = XLFS_TRY(tree_.find(lock, tree_.top(), was.bucket));
    if (!parent) return Error(ErrorCode::kStale, "the file's bucket was removed");
    keeps_history = XLFS_TRY(backing_.traits_of(was.bucket)).keeps_versions;
    occupant = XLFS_TRY(claim_name(lock, parent, name));
    const bool may_replace = occupant && keeps_history && parent == was.link.parent &&
                             !occupant->is_directory() && !occupant->unsettled;
    const bool is_taken = occupant && !may_replace;
    if (is_taken) name = conflict_name(was.link.name, clock_.now());
    is_found = !is_taken && releases == lock.releases();
  }
  if (!node->displaced) return {};
  XLFS_TRY(admission_.check_fits(*parent, name, node->attributes, 0));

  const Timestamp now = clock_.now();
  if (occupant && occupant->name_count() == 1) {
    // The occupant is displaced, so any handle that writes to it will revive it in turn.
    const NodePtr leaver = tree_.make(inode_from_bits(random_u64()), {.mode = S_IFREG});
    const std::vector<StoredName> stored = occupant->stored;
    foreign_.displace(occupant);
    leaver->stored = stored;
    overlay_.changed(leaver, Overlay::Change::kNames, now);
  } else if (occupant) {
    tree_.detach(*occupant, *parent, name);
    note_new_names(occupant, now);
  }
  const bool same_place = name == was.link.name && parent == was.link.parent;
  if (!same_place || !keeps_history || (occupant && occupant->is_live())) {
    tree_.renumber(*node, inode_from_bits(random_u64()));
  }
  node->displaced = false;
  node->file->displacement.reset();
  node->file->stream.reset();
  node->file->stored_is_checkpoint = false;
  node->file->content = std::move(staged);
  tree_.attach(node, parent, name);
  touch(parent, now);
  overlay_.changed(node, Overlay::Change::kBytes, now);
  node->unsettled->is_lasting = true;
  if (same_place) node->unsettled->parent_version = was.version;
  journal_.add_node(*node);
  journal_.end_record();
  foreign_.forget_entry(*parent, name);
  foreign_.forget_attributes(*parent);
  foreign_.forget_attributes(*node);
  const std::string copy_path = tree_.path_of(*node, node->links[0]);
  conflicts_.report(
      was.link.parent->is_live() ? tree_.path_of(*node, was.link) : copy_path, copy_path,
      concat("it was replaced while open for writing; the writer's copy is ", copy_path));
  return {};
}

}  // namespace xlfs
