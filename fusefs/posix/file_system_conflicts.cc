// What FileSystem does with a write through a handle whose file S3 or a peer has replaced.

#include "fusefs/mapping/store_path.h"
#include "fusefs/posix/file_system.h"
#include "fusefs/posix/workings.h"

namespace xlfs {
namespace {

// The old version may be gone by the next start, so the journal needs parts of its own.
Result<Content> restage_all(ObjectStore& store, const Content& content, Tick tick) {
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

// The file gets a name again, whole, so that neither side's bytes are lost or mixed. Where the
// other side stays in the history it takes its own name back, and otherwise one beside it.
Result<void> FileSystem::revive(TreeLock& lock, const NodePtr& node) {
  if (!node->file->displacement) return Error{ErrorCode::kStale, "the file was replaced"};
  const Displacement was = *node->file->displacement;
  const Content content = node->file->content;
  const Tick tick = the_.overlay.next_tick();
  Content staged = XLFS_TRY(lock.unlocked([&] { return restage_all(the_.store, content, tick); }));

  // If its directory went too, it goes to the top of the bucket.
  NodePtr parent = was.link.parent;
  NodePtr occupant;
  std::string name = was.link.name;
  bool keeps_history = false;
  for (uint64_t releases = 0; releases != lock.releases();) {
    releases = lock.releases();
    if (!parent->is_live()) parent = XLFS_TRY(the_.tree.find(lock, the_.tree.top(), was.bucket));
    if (!parent) return Error{ErrorCode::kStale, "the file's bucket was removed"};
    keeps_history = !the_.tree.is_shared() &&
                    XLFS_TRY(the_.store.bucket(was.bucket)).versioning == Versioning::kEnabled;
    occupant = XLFS_TRY(claim_name(lock, parent, name));
    const bool may_replace = occupant && keeps_history && parent == was.link.parent &&
                             !occupant->is_directory() && !occupant->unsettled;
    if (occupant && !may_replace) {
      name = conflict_name(was.link.name, the_.clock.now());
      --releases;
    }
  }
  if (!node->displaced) return {};
  XLFS_TRY(check_fits(*parent, name, node->attributes, 0));

  const Timestamp now = the_.clock.now();
  if (occupant && occupant->name_count() == 1) {
    // Its own writers get the same treatment in their turn.
    const NodePtr leaver = the_.tree.make(inode_from_bits(random_u64()), {.mode = S_IFREG});
    const std::vector<StoredName> stored = occupant->stored;
    the_.foreign.displace(occupant);
    leaver->stored = stored;
    the_.overlay.changed(leaver, Overlay::Change::kNames, now);
  } else if (occupant) {
    detach_name(*occupant, *parent, name);
    note_new_names(occupant, now);
  }
  const bool same_place = name == was.link.name && parent == was.link.parent;
  if (!same_place || !keeps_history || (occupant && occupant->is_live())) {
    the_.tree.renumber(*node, inode_from_bits(random_u64()));
  }
  node->displaced = false;
  node->file->displacement.reset();
  node->file->stream.reset();
  node->file->stored_is_checkpoint = false;
  node->file->content = std::move(staged);
  attach_name(node, parent, name);
  touch(parent, now);
  the_.overlay.changed(node, Overlay::Change::kBytes, now);
  node->unsettled->is_lasting = true;
  if (same_place) node->unsettled->parent_version = was.version;
  the_.journal.add_node(*node);
  the_.journal.end_record();
  the_.foreign.forget_entry(*parent, name);
  the_.foreign.forget_attributes(*parent);
  the_.foreign.forget_attributes(*node);
  const std::string copy_path = the_.tree.path_of(*node, node->links[0]);
  the_.remote_conflicts.report(
      was.link.parent->is_live() ? the_.tree.path_of(*node, was.link) : copy_path, copy_path,
      concat("it was replaced while open for writing; the writer's copy is ", copy_path));
  return {};
}

}  // namespace xlfs
