#include "fusefs/posix/takeover.h"

#include "fusefs/mapping/store_path.h"

namespace xlfs {

Takeover::Takeover(const Backing& backing, Tree& tree, Overlay& overlay, Journal& journal,
                   KeptHandles& handles, Recovered& recovered)
    : backing_(backing), tree_(tree), overlay_(overlay), handles_(handles), recovered_(recovered) {
  std::vector<KeptBlock>& blocks = journal.memory().inherited(Kept::kNode);
  entries_.reserve(blocks.size());
  tree.reserve(blocks.size());
  for (KeptBlock& block : blocks) {
    const NodeId id{block.word(KeptNode::kId).load()};
    entries_[id].block = std::move(block);
  }
}

Result<void> Takeover::restore_nodes() {
  for (const auto& [handle, node] : handles_.all()) {
    const auto found = entries_.find(NodeId{node});
    if (found == entries_.end()) continue;
    OpenFile& open = open_[found->first];
    if (open.handles.empty()) open.kept = XLFS_TRY(KeptNode::decode(found->second.block.bytes()));
    open.handles.push_back(handle);
  }
  for (const auto& [id, entry] : entries_) {
    if (!entry.node && !XLFS_TRY(build(id))) past_.push_back(id);
  }
  return {};
}

NodePtr Takeover::make(NodeId id, KeptNode& kept) {
  NodePtr node = tree_.make(kept.entry.inode, std::move(kept.entry.attributes), id);
  node->size_bytes = kept.entry.size_bytes;
  node->data_bytes = kept.data_bytes;
  node->stored = std::move(kept.entry.stored);
  node->has_link_record = kept.entry.has_link_record;
  node->foreign_metadata_bytes = kept.foreign_metadata_bytes;
  node->displaced = kept.displaced;
  node->present_inode = kept.present_inode;
  return node;
}

NodePtr Takeover::attach(Entry& entry, NodePtr node) {
  node->kept = std::move(entry.block);
  node->kernel_references = node->kept.word(KeptNode::kReferences);
  return entry.node = std::move(node);
}

Result<NodePtr> Takeover::build(NodeId id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return tree_.node(id);
  Entry& entry = found->second;
  if (entry.node) return entry.node;
  KeptNode kept = XLFS_TRY(KeptNode::decode(entry.block.bytes()));
  if (kept.is_past) return nullptr;
  const Sequence changed_in = entry.block.word(KeptNode::kChangedIn);
  const NodeEntry* const later =
      changed_in == 0 ? nullptr : recovered_.replay->described_since(id, changed_in);

  NodePtr node = tree_.node(id);
  if (node && !node->unsettled && later == nullptr) node->attributes = kept.entry.attributes;
  if (!node) {
    if (later != nullptr) {
      if (later->size_bytes != kept.entry.size_bytes) kept.data_bytes = later->size_bytes;
      kept.entry = *later;
      kept.displaced = kept.displaced && later->links.empty();
    }
    node = make(id, kept);
    for (NodeEntry::Name& name : kept.entry.links) {
      NodePtr parent = XLFS_TRY(build(name.parent));
      if (parent && parent->directory && !parent->directory->children.contains(name.name))
        tree_.link(node, {std::move(parent), std::move(name.name), std::move(name.segment)});
    }
    // The process ended while another writer's change was being applied, and that is done again.
    if (!kept.entry.links.empty() && node->links.empty()) {
      node->stored.clear();
      node->displaced = true;
    }
    tree_.make_claims(*node);
  }
  attach(entry, node);
  if (changed_in != 0 || node->unsettled) overlay_.keep(*node);
  return node;
}

Result<Content> Takeover::content_of(const StoredName& name) const {
  if (name.path.empty()) return Content();
  const std::string_view bucket = bucket_of(name.path);
  const bool is_by_id = backing_.history() != nullptr && name.stamp != Timestamp();
  const auto opened = is_by_id ? backing_.history()->open(bucket, key_of(name.path), name.version)
                               : backing_.store().open(bucket, key_of(name.path));
  if (!opened && is_outage(opened.error())) return opened.error();
  if (!opened || !name.may_be(tree_.reader().place_of(name.path, (*opened)->version)))
    return Content();
  return Content((*opened)->parts);
}

Result<void> Takeover::reopen_orphans(const Calls& calls) {
  for (const auto& [id, entry] : entries_) {
    if (entry.node && (entry.node->kernel_references > 0 || open_.contains(id)))
      calls.nodes.take_over(entry.node);
  }
  for (auto next = open_.begin(); next != open_.end();) {
    const NodePtr node = entries_.at(next->first).node;
    if (!node || node->is_live()) {
      ++next;
      continue;
    }
    const auto& [handles, kept] = next->second;
    Orphan orphan = kept.orphan.value_or(Orphan());
    // Without a stamp, the file that has the path now would pass for the base.
    if (orphan.base.stamp == Timestamp() && orphan.base.etag.empty() && node->stored.empty())
      orphan.base = {};
    Content changes;
    if (const auto state = recovered_.orphans.find(node->id); state != recovered_.orphans.end()) {
      changes = state->second.content;
      if (const FileTime time = FileTime::of(state->second.node.changed_at);
          time > node->attributes.ctime)
        node->attributes.mtime = node->attributes.ctime = time;
    } else {
      changes.resize(node->size_bytes, kStoredTick);
      orphan.base = {};
    }
    const bool needs_base = std::ranges::count(changes.slice(), kStoredTick, &Extent::tick) > 0;
    const Content base = needs_base ? XLFS_TRY(content_of(orphan.base)) : Content();
    node->file = std::make_unique<FileState>(
        FileState{.content = laid_over(changes, base), .home = kept.home});
    FileState& file = *node->file;
    node->size_bytes = file.content.size();
    node->data_bytes = file.content.data_bytes();
    file.handles = static_cast<int>(handles.size());
    file.writers = static_cast<int>(std::ranges::count_if(handles, KeptHandles::is_for_writing));
    if (const auto& from = kept.displaced_from) {
      if (NodePtr parent = tree_.node(from->name.parent))
        file.displacement = {
            from->bucket, {std::move(parent), from->name.name, from->name.segment}, from->version};
    }
    overlay_.orphan(*node, std::move(orphan));
    next = open_.erase(next);
  }
  return {};
}

Result<void> Takeover::reopen(TreeLock& lock, const Calls& calls, const NodePtr& node,
                              const OpenFile& open) {
  const StoredName name = node->stored.empty() ? StoredName() : node->stored[0];
  for (const uint64_t handle : open.handles) {
    const bool for_writing = KeptHandles::is_for_writing(handle);
    if (const Result<void> opened = calls.data.add_handle(lock, *node, for_writing); !opened) {
      if (is_outage(opened.error())) return opened;
      Content whole;
      whole.resize(node->size_bytes, kStoredTick);
      const bool is_known = name.stamp != Timestamp() || !name.etag.empty();
      const Content base = is_known ? XLFS_TRY(content_of(name)) : Content();
      if (!node->file)
        node->file = std::make_unique<FileState>(FileState{.content = laid_over(whole, base)});
      ++node->file->handles;
      if (!node->is_live() && !node->file->orphan) overlay_.orphan(*node, {name});
    }
    if (for_writing) ++node->file->writers;
  }
  node->was_opened = true;
  node->file->home = open.kept.home;
  if (!node->stored.empty() && backing_.history() != nullptr && !node->at &&
      node->stored[0].stamp == Timestamp()) {
    const std::string path = node->stored[0].path;
    if (const auto version = backing_.store().stat(bucket_of(path), key_of(path))) {
      node->stored[0].stamp = version->stamp;
      node->stored[0].version = version->id;
    }
  }
  const std::vector<StoredName>& before = open.kept.entry.stored;
  node->file->stored_is_checkpoint = open.kept.stored_is_checkpoint && !before.empty() &&
                                     !node->stored.empty() &&
                                     before[0].stamp == node->stored[0].stamp;
  overlay_.keep(*node);
  return {};
}

Result<void> Takeover::reopen_files(TreeLock& lock, const Calls& calls) {
  for (auto next = open_.begin(); next != open_.end();) {
    const NodePtr node = entries_.at(next->first).node;
    if (node) XLFS_TRY(reopen(lock, calls, node, next->second));
    next = node ? open_.erase(next) : std::next(next);
  }
  return {};
}

Result<NodePtr> Takeover::build_past(TreeLock& lock, HistoryDirectory& history, NodeId id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return nullptr;
  Entry& entry = found->second;
  if (entry.node || !entry.block) return entry.node;
  if (const NodePtr index = tree_.node(id); index && history.is_index(*index))
    return attach(entry, index);
  KeptNode kept = XLFS_TRY(KeptNode::decode(entry.block.bytes()));
  if (kept.entry.links.empty()) return nullptr;
  const NodeEntry::Name name = kept.entry.links[0];
  const NodePtr parent = XLFS_TRY(build_past(lock, history, name.parent));
  std::shared_ptr<const HistoryView> view = parent ? parent->at : nullptr;
  if (parent && history.is_index(*parent)) {
    const Result<HistoryView> again = history.view(lock, kept.view_name);
    view = again && again->describe() == kept.view_description
               ? std::make_shared<const HistoryView>(*again)
               : nullptr;
  }
  if (!view || tree_.node(id) || parent->directory->children.contains(name.name)) {
    entry.block = {};
    return nullptr;
  }
  const NodePtr node = make(id, kept);
  node->at = std::move(view);
  tree_.link(node, {parent, name.name, name.segment});
  return attach(entry, node);
}

Result<void> Takeover::restore_past(TreeLock& lock, const Calls& calls) {
  for (const NodeId id : past_) {
    const NodePtr node = XLFS_TRY(build_past(lock, calls.history, id));
    if (node && (node->kernel_references > 0 || open_.contains(id))) calls.nodes.take_over(node);
  }
  XLFS_TRY(reopen_files(lock, calls));
  for (const auto& [id, lost] : open_) {
    for (const uint64_t handle : lost.handles) handles_.remove(handle);
  }
  return {};
}

}  // namespace xlfs
