#include "fusefs/settle/mount_fence.h"

#include <algorithm>

#include "fusefs/mapping/name_escape.h"
#include "fusefs/mapping/store_path.h"
#include "fusefs/settle/node_places.h"

namespace xlfs {
namespace {

std::string path_of(const KeyScope& scope) {
  if (scope.bucket.empty()) return "";
  return concat(scope.bucket, '/', scope.key == keys::kBucketMarker ? "" : scope.key);
}

// Whether a directory is stored directly below its parent's stored path, under its present name.
bool is_where_stored(const Node& directory) {
  if (!directory.is_live() || directory.stored.empty()) return false;
  const Link& link = directory.links[0];
  return !link.parent->stored.empty() &&
         directory.stored[0].path == child_path(link.parent->stored[0].path, link.segment, true);
}

}  // namespace

class MountFence::HeldLease final : public Lease {
 public:
  HeldLease(MountFence& fence, std::list<Scopes>::iterator scopes)
      : fence_(fence), scopes_(scopes) {}
  HeldLease(const HeldLease&) = delete;
  HeldLease& operator=(const HeldLease&) = delete;

  // The lease ends before drain(), because the kernel cannot drop an entry while a call that waits
  // for this lease holds the entry's directory.
  ~HeldLease() override {
    std::shared_ptr<KernelCache> kernel;
    {
      const TreeLock lock(fence_.tree_.mutex());
      fence_.leases_.erase(scopes_);
      kernel = fence_.foreign_.kernel();
    }
    fence_.lease_ended_.notify_all();
    if (kernel) kernel->drain();
  }

 private:
  MountFence& fence_;
  std::list<Scopes>::iterator scopes_;
};

Result<void> MountFence::settle(const KeyScope& scope) {
  TreeLock lock(tree_.mutex());
  return settle(lock, scope, false);
}

Result<void> MountFence::settle(TreeLock& lock, const KeyScope& scope, bool with_open_files) {
  const Scopes scopes{{path_of(scope), scope.is_prefix}};
  const auto select = [&] {
    std::vector<NodePtr> nodes = unsettled_in(scopes);
    const SteadyTime now = steady_now();
    std::erase_if(nodes, [&](const NodePtr& node) {
      // A listing shows what is stored, and need not wait for parked changes. A read of one key
      // need not wait for the parked removal of a directory.
      const bool is_beside = scope.is_prefix || (node->is_directory() && !node->is_live());
      if (!with_open_files && node->is_parked() && is_beside && tree_.traits().commits_atomically)
        return true;
      return !with_open_files && node->is_being_written() && is_scratch(*node, now);
    });
    return nodes;
  };
  return settler_.settle(lock, select, {});
}

bool MountFence::has_unsettled(const KeyScope& scope) const {
  return !unsettled_in({{path_of(scope), scope.is_prefix}}).empty();
}

Result<std::unique_ptr<Lease>> MountFence::lease(std::vector<KeyScope> scopes) {
  Scopes paths;
  for (const KeyScope& scope : scopes) paths[path_of(scope)] |= scope.is_prefix;
  std::unique_ptr<Lease> lease;
  TreeLock lock(tree_.mutex());
  // The lease is taken before settling, or a file that is written all the time would never settle.
  const auto held = leases_.insert(leases_.end(), std::move(paths));
  lease = std::make_unique<HeldLease>(*this, held);
  for (const auto& [path, is_prefix] : *held) {
    // A damaged file cannot move with its directory, so it is parked. Replacing it drops that move.
    const Node* const moving = tree_.claimant(path);
    if (moving != nullptr && moving->is_damaged() && moving->is_parked())
      XLFS_TRY(parked_.discard(lock, path));
  }
  while (!unsettled_in(*held).empty()) {
    XLFS_TRY(settler_.settle(lock, [&] { return unsettled_in(*held); }, {}));
  }
  return lease;
}

std::vector<NodePtr> MountFence::unsettled_in(const Scopes& scopes) const {
  if (overlay_.size() == 0) return {};
  std::set<Node*> found;
  for (const auto& [path, is_prefix] : scopes) {
    collect_stored(path, is_prefix, found);
    collect_present(path, is_prefix, found);
  }
  std::vector<NodePtr> nodes;
  for (Node* node : found) {
    if (node->unsettled) nodes.push_back(node->shared_from_this());
  }
  std::ranges::sort(nodes, {}, [](const NodePtr& node) { return node->unsettled->last; });
  return nodes;
}

// Adds the nodes that are stored in the scope, and the directories above it that are moving away.
void MountFence::collect_stored(std::string_view path, bool is_prefix,
                                std::set<Node*>& nodes) const {
  for (size_t end = path.find('/'); end != std::string_view::npos; end = path.find('/', end + 1)) {
    Node* const directory = tree_.claimant(path.substr(0, end + 1));
    if (directory != nullptr && !is_where_stored(*directory)) nodes.insert(directory);
    // A file that a directory is about to shadow.
    if (Node* const file = tree_.claimant(path.substr(0, end))) nodes.insert(file);
  }
  for (auto it = tree_.claims().lower_bound(path);
       it != tree_.claims().end() && (is_prefix ? it->first.starts_with(path) : it->first == path);
       ++it) {
    nodes.insert(it->second);
  }
  // A batch may be writing there for a node that has moved on since.
  if (tree_.is_incoming(path, is_prefix)) {
    for (const NodePtr& node : overlay_.nodes()) {
      if (node->unsettled->in_batch) nodes.insert(node.get());
    }
  }
}

// Adds the nodes that the mount shows in the scope, and the directories above it that are not yet
// stored there.
void MountFence::collect_present(std::string_view path, bool is_prefix,
                                 std::set<Node*>& nodes) const {
  const std::vector<std::string_view> segments = split(path, '/');
  NodePtr directory = tree_.top();
  for (size_t i = 0; i + 1 < segments.size(); ++i) {
    const Tree::Entries entries = tree_.entries_in_memory(*directory, segments[i]);
    if (entries.file.node) nodes.insert(entries.file.node.get());
    directory = entries.directory.node;
    if (!directory) return;
    if (!is_where_stored(*directory)) nodes.insert(directory.get());
  }
  if (segments.back().empty()) {
    nodes.insert(directory.get());
  } else {
    const Tree::Entries entries = tree_.entries_in_memory(*directory, segments.back());
    if (entries.file.node) nodes.insert(entries.file.node.get());
    Node* const namesake = entries.directory.node.get();
    if (namesake != nullptr && !is_where_stored(*namesake)) nodes.insert(namesake);
  }
  if (!is_prefix) return;
  for (const NodePtr& node : overlay_.nodes()) {
    const auto is_in_scope = [&](const Link& link) {
      return tree_.path_of(*node, link).starts_with(path);
    };
    if (lies_below(*node, *directory) &&
        (segments.back().empty() || std::ranges::any_of(node->links, is_in_scope))) {
      nodes.insert(node.get());
    }
  }
}

bool MountFence::is_leased(std::string_view path, bool or_below) const {
  const std::string below = concat(path, '/');
  return std::ranges::any_of(leases_, [&](const Scopes& scopes) {
    if (scopes.contains(path)) return true;
    const auto next = scopes.lower_bound(below);
    if (or_below && next != scopes.end() && next->first.starts_with(below)) return true;
    return std::ranges::any_of(
        scopes, [&](const auto& scope) { return scope.second && path.starts_with(scope.first); });
  });
}

void MountFence::wait_for_node(TreeLock& lock, const Node& node) {
  const auto is_covered = [&] {
    return std::ranges::any_of(paths_touched_by(tree_, node), [&](const std::string& path) {
      return is_leased(path, !node.is_directory());
    });
  };
  const WaitReason reason(WaitReason::kOtherWriter);
  while (!leases_.empty() && is_covered()) lock.wait(lease_ended_);
}

void MountFence::wait_for_name(TreeLock& lock, const Node& directory, std::string_view name) {
  const auto is_covered = [&] {
    std::vector<std::string> parents{tree_.path_of(directory)};
    if (!directory.stored.empty()) parents.push_back(directory.stored[0].path);
    for (const std::string& segment : segments_for(name)) {
      for (const std::string& parent : parents) {
        if (is_leased(parent + segment, true)) return true;
      }
    }
    return false;
  };
  const WaitReason reason(WaitReason::kOtherWriter);
  while (!leases_.empty() && is_covered()) lock.wait(lease_ended_);
}

}  // namespace xlfs
