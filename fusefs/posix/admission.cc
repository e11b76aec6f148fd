#include "fusefs/posix/admission.h"

#include "fusefs/mapping/name_escape.h"
#include "fusefs/mapping/store_path.h"

namespace xlfs {
namespace {

// How much the file's next versions add to its bucket. Each of its names is a separate object.
uint64_t growth_of(const Node& node, uint64_t size_bytes) {
  const FileState& file = *node.file;
  const bool stored_stays =
      file.traits && file.traits->keeps_versions && !file.stored_is_checkpoint;
  const uint64_t freed = stored_stays ? 0 : std::min(file.stored_bytes, size_bytes);
  return (size_bytes - freed) * std::max<size_t>(node.name_count(), 1);
}

}  // namespace

Result<void> Admission::ask_guards(const Node& node, std::string_view name, uint64_t added_bytes) {
  std::string path = tree_.any_path_of(node);
  if (node.id == kTopNode) {
    path = concat(name, '/');
  } else if (path.empty()) {
    return {};
  } else if (!name.empty()) {
    path += segment_for(name, false);
  }
  const std::string bucket(bucket_of(path));
  if (added_bytes > 0) added_bytes += overlay_.growth_besides(node, bucket);
  return store_.check_write({Writer::kMount, bucket, key_of(path), added_bytes});
}

Result<void> Admission::admit(TreeLock& lock, const Node& node, Room room, std::string_view name) {
  if (options_.read_only || node.at) return Error(ErrorCode::kReadOnly, "read-only");
  XLFS_TRY(ask_guards(node, name, 0));
  if (journal_.failing()) XLFS_TRY(journal_.flush(lock));
  const bool is_removal = room.bytes == 0 && room.files == 0;
  XLFS_TRY(is_removal ? store_.check_room(0, 0) : check_room(lock, room));
  if (!is_removal && node.is_parked() && node.is_directory() &&
      overlay_.parked_count() > options_.max_unsettled_files) {
    return Error(ErrorCode::kIo, "too many changes below ", tree_.any_path_of(node),
                 " are parked; see `xlfs parked`");
  }
  const Result<void> made = scheduler_.make_room(lock);
  // A removal goes ahead on a full disk, because that is how an operator frees space.
  return is_removal && made.is(ErrorCode::kNoSpace) ? Result<void>() : made;
}

Result<void> Admission::check_room(TreeLock& lock, Room room) {
  const auto ask = [&] {
    return store_.check_room(room.bytes + overlay_.bytes_to_store(), room.files + overlay_.size());
  };
  Result<void> allowed = ask();
  if (!allowed.is(ErrorCode::kNoSpace) || !backing_.traits().settling_makes_room) return allowed;
  // The full disk is the local one that holds the unsent bytes, so sending them makes room.
  Result<void> sent = settler_.settle_all(lock);
  if (sent && journal_.epoch_bytes() > 0) sent = settler_.compact_journal(lock);
  return sent.is(ErrorCode::kInterrupted) ? sent : ask();
}

Result<void> Admission::check_fits(const Node& node, const Attributes& attributes) const {
  if (!backing_.traits().has_size_limits || node.links.empty()) return {};
  const Link& link = node.links[0];
  return backing_.check_fits(tree_.path_of(node, link), link.name, attributes,
                             node.foreign_metadata_bytes);
}

Result<void> Admission::check_fits(const Node& parent, std::string_view name,
                                   const Attributes& attributes,
                                   uint32_t foreign_metadata_bytes) const {
  if (!backing_.traits().has_size_limits || parent.id == kTopNode) return {};
  const bool is_directory = S_ISDIR(attributes.mode);
  const std::string path =
      child_path(tree_.path_of(parent), segment_for(name, is_directory), is_directory);
  return backing_.check_fits(path, name, attributes, foreign_metadata_bytes);
}

Result<void> Admission::check_all_fit(TreeLock& lock, const NodePtr& directory,
                                      const std::string& path, bool loads) {
  std::vector<NodePtr> children;
  if (loads) {
    children = XLFS_TRY(tree_.load_all(lock, directory));
  } else {
    for (const auto& [name, child] : directory->directory->children) {
      children.push_back(child->shared_from_this());
    }
  }
  for (const NodePtr& child : children) {
    if (child->links.empty()) continue;
    const std::string below = child_path(path, child->links[0].segment, child->is_directory());
    XLFS_TRY(backing_.check_key_fits(below));
    if (child->is_directory()) XLFS_TRY(check_all_fit(lock, child, below, loads));
  }
  return {};
}

Result<void> Admission::check_copyable(TreeLock& lock, const Node& node) {
  SharedStore* const store = backing_.shared();
  const bool has_own_bytes = node.unsettled && node.unsettled->written != 0;
  if (store == nullptr || store->mover() != nullptr || node.stored.empty() || has_own_bytes)
    return {};
  const std::string path = node.stored[0].path;
  return lock.unlocked([&] { return store->check_copyable(bucket_of(path), key_of(path)); });
}

Result<void> Admission::check_can_encrypt() {
  if (backing_.can_encrypt()) return {};
  // The store's own error explains the cause. It is logged, because an errno cannot carry it.
  const Error error = backing_.keys()->encrypt_record({}).error();
  if (!std::exchange(warned_of_key_, true)) logger_.error("cannot write: ", error.message);
  return error;
}

Result<void> Admission::admit_size(TreeLock& lock, Node& node, uint64_t size_bytes) {
  FileState& file = *node.file;
  const auto ask = [&]() -> Result<void> {
    if (!file.traits) {
      XLFS_TRY(check_fits(node, node.attributes));
      const auto traits = backing_.traits_of(bucket_of(tree_.any_path_of(node)));
      if (!traits) return {};
      file.traits = *traits;
    }
    // A file is not even emptied, because the write that usually follows would fail.
    if (std::max(size_bytes, node.size_bytes) > 0 && file.is_encrypted())
      XLFS_TRY(check_can_encrypt());
    const uint64_t growth = growth_of(node, size_bytes);
    const uint64_t counted = node.unsettled ? node.unsettled->growth_bytes : 0;
    return growth <= counted || size_bytes < node.size_bytes ? Result<void>()
                                                             : ask_guards(node, {}, growth);
  };
  Result<void> allowed = ask();
  if (!allowed.is(ErrorCode::kOverQuota)) return allowed;
  // What was deleted a moment ago makes room only once it has settled.
  const auto closed = [&] {
    return overlay_.nodes([](const Node& one) {
      return !one.is_live() || !one.is_open_for_writing() || one.unsettled->in_batch;
    });
  };
  std::ignore = settler_.settle(lock, closed, {.is_routine = true});
  return ask();
}

void Admission::note_size(Node& node) {
  if (!node.unsettled) return;
  const uint64_t growth = node.is_live() ? growth_of(node, node.size_bytes) : 0;
  const std::string& known = node.unsettled->growing_bucket;
  overlay_.set_growth(node, known.empty() ? std::string(bucket_of(tree_.any_path_of(node))) : known,
                      growth);
}

}  // namespace xlfs
