#include "fusefs/posix/history_directory.h"

#include <algorithm>

#include "engine/base/time_format.h"
#include "fusefs/mapping/inode_number.h"

namespace xlfs {
namespace {

// A command that has not looked for this long may be given a later cut.
constexpr std::chrono::minutes kIdleCommand(10);
constexpr size_t kMaxCommands = 1024;

// "@GMT-2026.03.01-18.00.00".
std::string samba_name(const Snapshot& snapshot) {
  std::string time = format_rfc3339(snapshot.taken_at).substr(0, 19);
  std::ranges::replace_if(
      time, [](char letter) { return letter == '-' || letter == ':'; }, '.');
  std::ranges::replace(time, 'T', '-');
  return "@GMT-" + time;
}

// `bucket` is the one that is mounted, or empty if all are.
bool is_shown(const Snapshot& snapshot, const std::string& bucket) {
  return snapshot.is_whole() && (bucket.empty() || snapshot.has_bucket(bucket));
}

}  // namespace

Snapshots HistoryDirectory::snapshots() const {
  if (backing_.history() != nullptr) return backing_.history()->snapshots();
  return std::make_shared<const std::vector<Snapshot>>();
}

NodePtr HistoryDirectory::make_index(std::string_view name) {
  Attributes attributes = tree_.top()->attributes;
  attributes.mode = S_IFDIR | 0555;
  NodePtr made = tree_.make(inode_of(concat(kHistoryName, name), nullptr), std::move(attributes));
  made->at = std::make_shared<const HistoryView>(Timestamp());
  if (!name.empty()) tree_.link(made, {node_, std::string(name), std::string(name)});
  return made;
}

std::vector<std::string> HistoryDirectory::names_in(const Node& index) const {
  std::vector<std::string> names;
  for (const Snapshots all = snapshots(); const Snapshot& snapshot : *all) {
    if (&index == node_.get() || !is_shown(snapshot, options_.bucket)) continue;
    std::string name = &index == by_name_.get() ? snapshot.name : samba_name(snapshot);
    if (names.empty() || names.back() != name) names.push_back(std::move(name));
  }
  return names;
}

Result<NodePtr> HistoryDirectory::find(TreeLock& lock, const NodePtr& index,
                                       std::string_view name) {
  if (index == node_) return find_moment(lock, name);
  for (const Snapshots all = snapshots(); const Snapshot& snapshot : *all) {
    if (root_->stored.empty() || !is_shown(snapshot, options_.bucket)) continue;
    // The entry goes by the id, since a name may be used again.
    if (name == (index == by_name_ ? snapshot.name : samba_name(snapshot)))
      return make_entry(lock, index, snapshot.id.str(),
                        HistoryView(std::shared_ptr<const Snapshot>(all, &snapshot)), "");
  }
  return nullptr;
}

Result<HistoryView> HistoryDirectory::view(TreeLock& lock, std::string_view name) {
  HistoryView found = XLFS_TRY(
      lock.unlocked([&] { return HistoryView::parse(name, options_.peers, snapshots()); }));
  // A shared store shows what it held at the time, by its own clock.
  if (found.moment().snapshot || backing_.history() == nullptr) return found;
  const Timestamp now = clock_.now();
  if (!found.moment().origin && found.moment().time > now) return found;
  // Later changes are not settled, since that could retire a checkpoint which the view needs.
  const auto earlier = [&] {
    return overlay_.nodes(
        [&](const Node& node) { return node.unsettled->first_at <= found.moment().time; });
  };
  XLFS_TRY(settler_.settle(lock, earlier, {.is_routine = true, .skips_parked = true}));
  const HistoryView::Sources sources{
      *backing_.history(),     options_.peers,
      options_.site,           options_.history ? now - *options_.history : Timestamp::min(),
      overlay_.parked_paths(), settler_.unrecorded_blurs()};
  XLFS_TRY(lock.unlocked([&] { return found.sharpen(sources); }));
  return found;
}

// A time in the future has no entry, because its state is not yet known. A peer's name is a symlink
// to its last cut, so whoever has followed it stays in that cut while the watermark moves on.
Result<NodePtr> HistoryDirectory::find_moment(TreeLock& lock, std::string_view name) {
  const auto& moments = node_->directory->children;
  if (const auto known = moments.find(name); known != moments.end()) {
    known->second->at->renew();
    return known->second->shared_from_this();
  }
  const auto time = parse_rfc3339(name);
  if ((time && *time > clock_.now()) || root_->stored.empty()) return nullptr;
  const auto found = view(lock, name);
  if (found.is(ErrorCode::kNotFound)) return nullptr;
  if (!found) return found.error();
  const std::string target = found->name();
  const bool is_link = !time && name != target;
  // If the name may mean another state next time, the entry starts with '/', so no lookup finds it.
  const std::string entry = is_link                   ? concat('/', target)
                            : found->is_provisional() ? concat('/', name, '/', found->describe())
                                                      : std::string(name);
  return make_entry(lock, node_, entry, *found, is_link ? target : "");
}

Result<NodePtr> HistoryDirectory::make_entry(TreeLock& lock, const NodePtr& index,
                                             const std::string& entry, const HistoryView& view,
                                             std::string_view target) {
  const auto& moments = index->directory->children;
  const bool is_link = !target.empty();
  Attributes attributes = root_->attributes;
  attributes.mtime = attributes.ctime = FileTime::of(view.moment().time);
  if (!is_link && !moments.contains(entry) && !root_->stored.empty() &&
      !root_->stored[0].path.empty()) {
    const std::string path = root_->stored[0].path;
    const auto then = XLFS_TRY(lock.unlocked([&] { return tree_.reader().read_root(path, view); }));
    if (then) attributes = then->attributes;
  }
  if (const auto known = moments.find(entry); known != moments.end()) {
    return known->second->shared_from_this();
  }
  if (is_link) {
    attributes.mode = S_IFLNK | 0777;
    attributes.xattrs.clear();
  }
  NodePtr node = tree_.make(inode_of(concat(entry, '@'), nullptr), std::move(attributes));
  node->at = std::make_shared<const HistoryView>(view);
  if (is_link) {
    node->size_bytes = target.size();
  } else {
    node->stored = root_->stored;
    node->present_inode = root_->inode;
  }
  tree_.link(node, {index, entry, entry});
  return node;
}

// cp and others walk the whole path again for each file, and must not get a mixture of states.
Result<NodePtr> HistoryDirectory::find_for(TreeLock& lock, std::string_view name,
                                           const std::string& command) {
  const SteadyTime now = steady_now();
  std::string key = concat(command, '/', name);
  if (InUse* const known = in_use_.use(key); known != nullptr && known->at + kIdleCommand > now) {
    known->at = now;
    known->node->at->renew();
    return known->node;
  }
  const NodePtr found = XLFS_TRY(find_moment(lock, name));
  if (!found) return nullptr;
  if (in_use_.size() >= kMaxCommands) in_use_.erase(in_use_.begin());
  in_use_.put(std::move(key), {found, now});
  return found;
}

}  // namespace xlfs
