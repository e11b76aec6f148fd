#include "fusefs/posix/lookup_calls.h"

#include <unistd.h>

#include "fusefs/mapping/acl.h"
#include "fusefs/mapping/name_escape.h"
#include "fusefs/mapping/store_path.h"
#include "fusefs/posix/present_rights.h"

namespace xlfs {
namespace {

constexpr uint64_t kDotEntries = 2;

}  // namespace

std::chrono::milliseconds LookupCalls::miss_lifetime(NodeId parent) {
  const TreeLock lock(tree_.mutex());
  const auto above = nodes_.node(parent);
  return above && !(*above)->at ? nodes_.lifetime_of(**above) : 0ms;
}

Result<NodeStatus> LookupCalls::lookup(NodeId parent, std::string_view name,
                                       const CommandFinder& command) {
  TreeLock lock(tree_.mutex());
  if (name == ".") return nodes_.refer(XLFS_TRY(find_by_id(lock, parent)));
  const NodePtr above = XLFS_TRY(nodes_.directory(parent));
  if (name == "..") {
    if (above == root_ || above == history_.node()) return nodes_.refer(root_);
    if (above->links.empty()) return stale();
    return nodes_.refer(above->links[0].parent);
  }
  const std::string asker =
      above == history_.node() && command
          ? lock.unlocked_briefly([&] { return command(concat(kHistoryName, '/', name)); })
          : "";
  const NodePtr found =
      XLFS_TRY(asker.empty() ? find(lock, above, name) : history_.find_for(lock, name, asker));
  if (!found) return Error(ErrorCode::kNotFound, "no such file");
  return nodes_.refer(found);
}

Result<NodePtr> LookupCalls::find(TreeLock& lock, const NodePtr& parent, std::string_view name) {
  if (history_.is_index(*parent)) return history_.find(lock, parent, name);
  NodePtr found = XLFS_TRY(tree_.find(lock, parent, name));
  // Only an S3 client can have made a longer name.
  const size_t suffix = name.ends_with(kShadowSuffix) ? kShadowSuffix.size() : 0;
  if (!found && name.size() - suffix > kMaxNameBytes) {
    return Error(ErrorCode::kNameTooLong, "a name may have 255 bytes");
  }
  const bool is_history = !found && parent == root_ && name == kHistoryName;
  return is_history && history_.exists() ? history_.node() : found;
}

Result<NodePtr> LookupCalls::find_by_id(TreeLock& lock, NodeId id) {
  if (auto known = nodes_.node(id)) return known;
  InodeIndex* const index = options_.inode_index;
  for (int attempt = 0; attempt < 2 && index != nullptr; ++attempt) {
    NodePtr found = tree_.node(id);
    if (found && found->is_live()) return found;
    // The index learns of a rename when it settles.
    if (attempt > 0) XLFS_TRY(settler_.settle_all_but_parked(lock));
    const auto path =
        lock.unlocked([&] { return index->find(InodeNumber{static_cast<uint64_t>(id)}); });
    if (!path || root_->stored.empty() || !path->starts_with(root_->stored[0].path)) break;
    // A removed node that stayed in memory would keep the stored one from getting its id.
    found.reset();
    found = XLFS_TRY(tree_.find_path(lock, *path));
    if (found && found->id == id) return found;
  }
  const NodePtr unsettled = tree_.node(id);
  if (unsettled && unsettled->is_live()) return unsettled;
  return stale();
}

Result<NodeStatus> LookupCalls::status(NodeId id) {
  TreeLock lock(tree_.mutex());
  const NodePtr found = XLFS_TRY(nodes_.node(id));
  // An open file stays as it was opened. The root must answer in an outage, or it could not be
  // unmounted.
  if (!tree_.traits().reports_changes && found != root_ &&
      !(found->file && found->file->handles > 0)) {
    XLFS_TRY(tree_.revalidate(lock, *found));
    if (found->displaced) return stale();
  }
  return nodes_.describe(*found);
}

Result<Tree::Entries> LookupCalls::entries_at(TreeLock& lock, const NodePtr& directory,
                                              const std::string& segment) {
  if (!history_.is_index(*directory)) return tree_.entries_at(lock, directory, segment);
  NodePtr found = XLFS_TRY(history_.find(lock, directory, segment));
  return Tree::Entries{.directory = {segment, std::move(found)}};
}

// Each segment has two offsets, one for a directory and one for a file.
Result<void> LookupCalls::read_directory(NodeId id, DirectoryCursor& cursor, uint64_t offset,
                                         bool counts, const DirectorySink& sink) {
  TreeLock lock(tree_.mutex());
  const NodePtr listed = XLFS_TRY(nodes_.directory(id));
  const bool is_index = history_.is_index(*listed);
  if ((offset == 0 || !cursor.is_loaded) && is_index) {
    cursor = {history_.names_in(*listed), true, cursor.loads + 1};
  } else if (offset == 0 || !cursor.is_loaded) {
    if (listed == root_) XLFS_TRY(tree_.revalidate(lock, *listed));
    cursor = {XLFS_TRY(tree_.segments(lock, listed)), true, cursor.loads + 1};
  }
  for (; offset < kDotEntries; ++offset) {
    const bool is_self = offset == 0 || listed == root_ || listed->links.empty();
    NodeStatus status = nodes_.describe(is_self ? *listed : *listed->links[0].parent);
    status.id = NodeId{};
    if (!sink(offset == 0 ? "." : "..", &status, offset + 1)) return {};
  }
  const uint64_t start = (offset - kDotEntries) / 2;
  for (uint64_t i = start; i < cursor.segments.size(); ++i) {
    if ((i - start) % Tree::kMaxReadAhead == 0) {
      XLFS_TRY(tree_.read_ahead(lock, *listed, std::span(cursor.segments).subspan(i)));
    }
    const uint64_t first = kDotEntries + 2 * i;
    const auto entries = entries_at(lock, listed, cursor.segments[i]);
    if (!entries && is_outage(entries.error())) return entries.error();
    if (!entries) {
      // One bad object must not hide the rest. Looking it up gives the error.
      if (!sink(name_for(cursor.segments[i]), nullptr, first + 2)) return {};
      continue;
    }
    for (uint64_t at = std::max(first, offset); at < first + 2; ++at) {
      const Tree::Entry& entry = at == first ? entries->directory : entries->file;
      if (!entry.node) continue;
      const NodeStatus status = nodes_.describe(*entry.node);
      if (!sink(entry.name, &status, at + 1)) return {};
      if (counts) nodes_.refer(entry.node);
    }
  }
  return {};
}

Result<void> LookupCalls::check_past(const PosixCaller& caller, NodeId id, mode_t rights) {
  if (caller.uid == 0) return {};
  TreeLock lock(tree_.mutex());
  const auto found = nodes_.node(id);
  if (!found || !(*found)->at) return {};
  if (backing_.history() == nullptr)
    return check_present_rights(lock, tree_, caller, *found, rights);
  return check_present_rights(lock, *backing_.history(), tree_, options_.inode_index, caller,
                              *found, rights);
}

Result<void> LookupCalls::check_versions(const PosixCaller& caller, const std::string& path,
                                         InodeNumber inode, bool restores) {
  TreeLock lock(tree_.mutex());
  XLFS_TRY(check_present_rights(lock, *backing_.history(), tree_, options_.inode_index, caller,
                                path, inode));
  const NodePtr live = XLFS_TRY(tree_.find_path(lock, path));
  const NodePtr parent = XLFS_TRY(tree_.find_path(lock, path.substr(0, path.rfind('/') + 1)));
  const bool is_allowed =
      live ? live->attributes.uid == caller.uid &&
                 (!restores || permits(live->attributes, caller, W_OK))
           : !restores || (parent && permits(parent->attributes, caller, W_OK | X_OK));
  return is_allowed ? Result<void>()
                    : Error(ErrorCode::kAccessDenied, "today's permissions do not allow it");
}

Result<Capacity> LookupCalls::capacity(std::optional<NodeId> id) {
  SlowCallWatch::announce();
  Capacity capacity = XLFS_TRY(backing_.store().capacity());
  const TreeLock lock(tree_.mutex());
  capacity.free_bytes -= std::min(capacity.free_bytes, overlay_.bytes_to_store());
  capacity.free_files -= std::min<uint64_t>(capacity.free_files, overlay_.size());
  if (const auto node = id ? nodes_.node(*id) : stale()) quotas_.limit(**node, capacity);
  return capacity;
}

std::string LookupCalls::path_of(NodeId id, std::string_view name) {
  const TreeLock lock(tree_.mutex());
  const auto node = nodes_.node(id);
  if (!node) return "";
  return concat((*node)->at ? ".at/" : "", tree_.any_path_of(**node),
                name.empty() ? "" : segment_for(name, false));
}

bool LookupCalls::can_lock(std::chrono::milliseconds patience) {
  const SteadyTime end = steady_now() + patience;
  while (!std::unique_lock(tree_.mutex().plain, std::try_to_lock).owns_lock()) {
    if (steady_now() > end) return false;
    std::this_thread::sleep_for(200us);
  }
  return true;
}

Result<KeyScope> LookupCalls::locate(std::string_view path) {
  TreeLock lock(tree_.mutex());
  std::vector<std::string_view> names = split(path, '/');
  std::erase_if(names, [](std::string_view name) { return name.empty() || name == "."; });
  std::string located = tree_.path_of(*root_);
  NodePtr at = root_;
  for (size_t i = 0; i < names.size(); ++i) {
    const NodePtr parent = at && at->is_directory() ? at : nullptr;
    at = parent ? XLFS_TRY(find(lock, parent, names[i])) : nullptr;
    if (names[i] == ".." || at == history_.node()) {
      return invalid("give the present path, without .at or ..");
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
