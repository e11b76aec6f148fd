// The calls of FileSystem that find what a name in .at stands for.

#include "engine/base/text.h"
#include "engine/base/time_format.h"
#include "fusefs/mapping/inode_number.h"
#include "fusefs/mapping/store_path.h"
#include "fusefs/posix/file_system.h"
#include "fusefs/posix/workings.h"

namespace xlfs {
namespace {

// A command that has not looked for this long may be given a later cut.
constexpr std::chrono::minutes kIdleCommand(10);
constexpr size_t kMaxCommands = 1024;

}  // namespace

Result<HistoryView> FileSystem::past(std::string_view name) {
  TreeLock lock(the_.tree.mutex());
  return past(lock, name);
}

Result<HistoryView> FileSystem::past(TreeLock& lock, std::string_view name) {
  const VolumeOptions& options = the_.options;
  HistoryView found =
      XLFS_TRY(lock.unlocked([&] { return HistoryView::parse(name, options.peers); }));
  const Timestamp now = the_.clock.now();
  if (!found.moment().origin && found.moment().time > now) return found;
  // Later changes stay where they are, since storing them could retire a checkpoint that is needed.
  const auto earlier = [&] {
    return the_.overlay.nodes(
        [&](const Node& node) { return node.unsettled->first_at <= found.moment().time; });
  };
  XLFS_TRY(the_.settler.settle(lock, earlier, {.is_routine = true, .skips_parked = true}));
  const HistoryView::Sources sources{the_.store,
                                     options.peers,
                                     options.site,
                                     options.history ? now - *options.history : Timestamp::min(),
                                     the_.overlay.parked_paths(),
                                     the_.settler.unrecorded_blurs()};
  XLFS_TRY(lock.unlocked([&] { return found.sharpen(sources); }));
  return found;
}

// The future is absent, because what it will hold is not yet known. A peer's name is a symlink to
// its last cut, so whoever has followed it stays in that cut while the watermark moves on.
Result<NodePtr> FileSystem::find_moment(TreeLock& lock, std::string_view name) {
  const auto& moments = history_->directory->children;
  if (const auto known = moments.find(name); known != moments.end()) {
    known->second->at->renew();
    return known->second->shared_from_this();
  }
  const auto time = parse_rfc3339(name);
  if ((time && *time > the_.clock.now()) || root_->stored.empty()) return nullptr;
  const auto found = past(lock, name);
  if (found.is(ErrorCode::kNotFound)) return nullptr;
  if (!found) return found.error();
  const std::string target = found->name();
  const bool is_link = !time && name != target;
  // What may be another state at the next lookup is kept under a name that no lookup has.
  const std::string entry = is_link                   ? concat('/', target)
                            : found->is_provisional() ? concat('/', name, '/', found->describe())
                                                      : std::string(name);
  Attributes attributes = root_->attributes;
  if (!is_link && !moments.contains(entry) && !root_->stored.empty() &&
      !root_->stored[0].path.empty()) {
    const std::string bucket(bucket_of(root_->stored[0].path));
    const StoredEntries then = XLFS_TRY(
        lock.unlocked([&] { return the_.tree.reader().read("", bucket, &*found, false); }));
    if (then.directory) attributes = then.directory->attributes;
  }
  if (const auto known = moments.find(entry); known != moments.end()) {
    return known->second->shared_from_this();
  }
  if (is_link) {
    attributes.mode = S_IFLNK | 0777;
    attributes.xattrs.clear();
    attributes.mtime = attributes.ctime = FileTime::of(found->moment().time);
  }
  NodePtr node = the_.tree.make(inode_of(concat(entry, '@'), nullptr), std::move(attributes));
  node->at = std::make_shared<const HistoryView>(*found);
  if (is_link) {
    node->size_bytes = target.size();
  } else {
    node->stored = root_->stored;
    node->present_inode = root_->inode;
  }
  the_.tree.link(node, {history_, entry, entry});
  return node;
}

// cp and others walk the whole path again for each file, and must not get a mixture of states.
Result<NodePtr> FileSystem::find_moment_for(TreeLock& lock, std::string_view name,
                                            const std::string& command) {
  const SteadyTime now = std::chrono::steady_clock::now();
  const auto key = std::pair(command, std::string(name));
  if (const auto known = moments_in_use_.find(key);
      known != moments_in_use_.end() && known->second.second + kIdleCommand > now) {
    known->second.second = now;
    known->second.first->at->renew();
    return known->second.first;
  }
  const NodePtr found = XLFS_TRY(find_moment(lock, name));
  if (!found) return nullptr;
  if (moments_in_use_.size() >= kMaxCommands) {
    moments_in_use_.erase(std::min_element(
        moments_in_use_.begin(), moments_in_use_.end(),
        [](const auto& a, const auto& b) { return a.second.second < b.second.second; }));
  }
  moments_in_use_.insert_or_assign(key, std::pair(found, now));
  return found;
}

bool FileSystem::is_peer_link(const Node& node) const {
  return !node.is_directory() && !node.links.empty() && node.links[0].parent == history_;
}

}  // namespace xlfs
