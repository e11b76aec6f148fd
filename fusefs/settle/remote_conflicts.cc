#include "fusefs/settle/remote_conflicts.h"

#include "fusefs/mapping/name_escape.h"
#include "fusefs/mapping/store_path.h"

namespace xlfs {
namespace {

constexpr size_t kMaxGivenUp = 8;

bool is_file_path(std::string_view path) {
  return !path.ends_with('/');
}

// Asking again would not help, and one such key must not hold back all other files.
bool is_refused_key(const Error& error) {
  return error.is(ErrorCode::kInvalidName, ErrorCode::kNameTooLong, ErrorCode::kAccessDenied);
}

bool has_new_bytes(const Node& node) {
  return node.file && node.unsettled->written != 0;
}

// Stands in for the changes of a node that was removed while its batch was in doubt. They are due
// to settle at once.
Unsettled forgotten_changes(Timestamp now) {
  return {.first = 1, .first_at = now, .last_at = now};
}

Result<PartPtr> stage_extent(ObjectStore& store, const Extent& extent) {
  const auto writer = XLFS_TRY(store.stage({.settling = true}));
  XLFS_TRY(append_extents({extent}, *writer));
  return writer->finish();
}

}  // namespace

void RemoteConflicts::doubt(Attempt attempt) {
  Tree::Paths paths;
  for (const auto& placement : attempt.placements) {
    paths.insert(placement.paths.begin(), placement.paths.end());
  }
  tree_.set_incoming(std::move(paths));
  doubted_ = std::move(attempt);
}

Result<RemoteConflicts::Versions> RemoteConflicts::ask_server(TreeLock& lock,
                                                              const std::set<std::string>& paths) {
  return lock.unlocked([&]() -> Result<Versions> {
    XLFS_TRY(store_.recover());
    Versions versions;
    for (const std::string& path : paths) {
      const Result<void> refreshed =
          store_.refresh(bucket_of(path), key_of(path), SharedStore::Next::kDecide);
      auto opened = refreshed ? store_.open(bucket_of(path), key_of(path)) : refreshed.error();
      if (opened) {
        versions[path] = (*opened)->version.delete_marker ? nullptr : *opened;
      } else if (opened.is(ErrorCode::kNotFound, ErrorCode::kNoSuchBucket)) {
        versions[path] = nullptr;
      } else if (!is_refused_key(opened.error())) {
        return opened.error();
      }
    }
    return versions;
  });
}

// No node settles here. A node whose version arrived now builds on that version, and is sent again.
Result<bool> RemoteConflicts::resolve(TreeLock& lock) {
  if (!doubted_) return false;
  std::set<std::string> paths;
  for (const auto& placement : doubted_->placements) {
    paths.insert(placement.paths.begin(), placement.paths.end());
    const NodePtr node = tree_.node(placement.id);
    for (size_t i = 0; node && node->unsettled && i < node->stored.size(); ++i)
      paths.insert(node->stored[i].path);
  }
  for (const std::string& path : paths) tree_.note_store_change(path);
  std::erase_if(paths, std::not_fn(is_file_path));
  const Versions versions = XLFS_TRY(ask_server(lock, paths));

  bool removed_a_cause = false;
  for (GivenUp& earlier : given_up_) {
    if (take_arrivals(earlier, versions)) removed_a_cause = true;
  }
  for (const auto& placement : doubted_->placements) {
    for (const std::string& path : placement.paths) {
      if (!is_file_path(path)) take_directory(tree_.node(placement.id), path);
    }
  }
  GivenUp unseen{*doubted_};
  for (const auto& placement : doubted_->placements) unseen.nodes.insert(placement.id);
  take_arrivals(unseen, versions);
  journal_.end_record();

  for (const auto& placement : doubted_->placements) {
    const NodePtr node = tree_.node(placement.id);
    if (node && drop_lost_names(node, versions)) removed_a_cause = true;
    if (node && XLFS_TRY(check_base(lock, node, versions))) removed_a_cause = true;
    journal_.end_record();
  }
  for (const auto& placement : doubted_->placements) {
    const NodePtr node = tree_.node(placement.id);
    for (const std::string& path : placement.paths) {
      if (node && check_target(node, path, versions)) removed_a_cause = true;
    }
  }
  journal_.add(SettledEntry{});
  journal_.end_record();
  if (given_up_.size() == kMaxGivenUp) given_up_.pop_front();
  given_up_.push_back(std::move(unseen));
  doubted_.reset();
  tree_.set_incoming({});
  return removed_a_cause;
}

bool RemoteConflicts::take_arrivals(GivenUp& batch, const Versions& versions) {
  const auto has_arrived = [&](const SettlingEntry::Placement& placement) {
    for (const std::string& path : placement.paths) {
      const auto found = versions.find(path);
      if (found == versions.end() || !found->second ||
          value_of(found->second->version.system, keys::kBatch) != concat(batch.attempt.token))
        continue;
      const bool is_its_latest = batch.nodes.contains(placement.id);
      take_arrived(is_its_latest ? tree_.node(placement.id) : nullptr, placement.paths,
                   *found->second);
      for (GivenUp& other : given_up_) other.nodes.erase(placement.id);
      return true;
    }
    return false;
  };
  return std::erase_if(batch.attempt.placements, has_arrived) > 0;
}

// The directory counts as stored even if its marker did not arrive, since files below it may have.
void RemoteConflicts::take_directory(const NodePtr& node, const std::string& path) {
  Node* const occupant = tree_.claimant(path);
  if (!node || !node->unsettled) {
    if (occupant == nullptr) leave_behind({.path = path}, forgotten_changes(clock_.now()));
  } else if (node->stored.empty()) {
    if (occupant != nullptr) drop_stored(occupant->shared_from_this());
    node->stored = {{.path = path}};
    node->unsettled->marker_in_doubt = true;
    tree_.make_claims(*node);
    overlay_.changed(node, Overlay::Change::kAttributes, node->unsettled->last_at);
  }
}

void RemoteConflicts::take_arrived(const NodePtr& node, const std::vector<std::string>& paths,
                                   const OpenVersion& version) {
  const bool is_gone = !node || !node->unsettled;
  bool is_news = false;
  for (const std::string& path : paths) {
    StoredName place = tree_.reader().place_of(path, version.version);
    Node* const occupant = tree_.claimant(path);
    if (occupant != nullptr && (is_gone || occupant == node.get()) &&
        occupant->stored_at(path)->may_be(place))
      continue;
    is_news = true;
    if (occupant != nullptr && occupant != node.get())
      drop_stored_name(occupant->shared_from_this(), path);
    if (is_gone) leave_behind(std::move(place), forgotten_changes(clock_.now()));
  }
  if (is_gone || !is_news) return;

  tree_.drop_claims(*node);
  const std::vector<StoredName> old = node->stored;
  node->stored = stored_after(old, paths);
  for (StoredName& name : node->stored) {
    const bool is_unloaded = name.unloaded;
    name = tree_.reader().place_of(name.path, version.version);
    name.unloaded = is_unloaded;
  }
  node->has_link_record = node->has_link_record || paths.size() > 1;
  tree_.make_claims(*node);
  const std::set<std::string_view> kept(paths.begin(), paths.end());
  for (const StoredName& name : old) {
    if (!kept.contains(name.path)) leave_behind(name, *node->unsettled);
  }
  // The bytes that the file had not changed are at the same offsets in the version that arrived.
  Content stored(version.parts);
  Overlay::Change change = Overlay::Change::kAttributes;
  if (node->file) {
    node->file->content.adopt(stored, kStoredTick);
  } else if (node->is_live() && stored.size() != node->size_bytes) {
    stored.resize(node->size_bytes, overlay_.next_tick());
    node->file = std::make_unique<FileState>(FileState{.content = std::move(stored)});
    change = Overlay::Change::kBytes;
  }
  overlay_.changed(node, change, node->unsettled->last_at);
}

void RemoteConflicts::note_stored(const Node& node, const FrozenNode& frozen) {
  if (node.unsettled) journal_.add_etag(node);
  for (GivenUp& earlier : given_up_) earlier.nodes.erase(node.id);
  if (backing_.traits().commits_atomically) return;
  if (!frozen.names.empty() && !frozen.stored.empty() && frozen.stored[0] != frozen.names[0].path) {
    leave_behind({.path = frozen.stored[0], .etag = frozen.stored_etag}, frozen.unsettled);
  }
}

void RemoteConflicts::leave_behind(StoredName name, const Unsettled& changes) {
  const mode_t type = is_file_path(name.path) ? S_IFREG : S_IFDIR;
  const NodePtr leaver = tree_.make(inode_from_bits(random_u64()), {.mode = type});
  leaver->stored = {std::move(name)};
  overlay_.carry(leaver, changes);
}

Result<bool> RemoteConflicts::check_base(TreeLock& lock, const NodePtr& node,
                                         const Versions& versions) {
  if (!node->unsettled || node->stored.empty()) return false;
  const StoredName base = node->stored[0];
  const auto found = versions.find(base.path);
  if (found == versions.end()) return false;
  const Version& current = found->second;
  if (current && base.may_be(tree_.reader().place_of(base.path, current->version))) return false;

  const bool is_partial =
      node->is_live() && has_new_bytes(*node) && XLFS_TRY(copy_stored_bytes(lock, node, true));
  if (!node->is_live()) {
    if (current)
      conflicts_.report(base.path, "", "another host's newer file stays, and is not removed");
    drop_stored(node);
  } else if (has_new_bytes(*node)) {
    drop_stored(node);
    for (const Link& link : is_partial ? node->links : std::vector<Link>())
      move_aside(node, link, true);
  } else {
    yield_to_other_host(node, current);
  }
  return true;
}

bool RemoteConflicts::drop_lost_names(const NodePtr& node, const Versions& versions) {
  if (!node->unsettled || node->stored.size() < 2) return false;
  Version base;
  std::string base_path;
  std::vector<std::string> lost;
  for (const StoredName& name : node->stored) {
    const auto found = versions.find(name.path);
    if (found == versions.end()) continue;
    const Version& current = found->second;
    if (current && name.may_be(tree_.reader().place_of(name.path, current->version))) {
      base = current;
      base_path = name.path;
    } else {
      lost.push_back(name.path);
    }
  }
  if (!base || lost.empty()) return false;
  // The file may have been reading its bytes by one of those names.
  if (node->file) node->file->content.adopt(Content(base->parts), kStoredTick);
  take_new_names(*node, base_path, *base);
  for (const std::string& path : lost) {
    // New bytes keep their name, as they would in a file that has only one.
    if (const auto link = link_at(*node, path); link && !has_new_bytes(*node)) {
      tree_.unlink(*node, *link->parent, link->name);
      foreign_.forget_entry(*link->parent, link->name);
    }
    drop_stored_name(node, path);
  }
  foreign_.forget_attributes(*node);
  return true;
}

// A lost name may only have moved, and then it must still get the file's changes.
void RemoteConflicts::take_new_names(Node& node, const std::string& path, const OpenVersion& base) {
  const auto record = tree_.reader().links_of(path, base.version);
  if (!record || !*record) return;
  for (const std::string& key : (*record)->keys) {
    StoredName name = tree_.reader().place_of(concat(bucket_of(path), '/', key), base.version);
    name.unloaded = true;
    if (tree_.claimant(name.path) == nullptr) node.stored.push_back(std::move(name));
  }
  tree_.make_claims(node);
}

std::optional<Link> RemoteConflicts::link_at(const Node& node, std::string_view path) const {
  for (const Link& link : node.links) {
    if (tree_.path_of(node, link) == path) return link;
  }
  return std::nullopt;
}

bool RemoteConflicts::check_target(const NodePtr& node, const std::string& path,
                                   const Versions& versions) {
  const auto found = versions.find(path);
  if (found == versions.end() || !found->second || !node->unsettled ||
      tree_.claimant(path) != nullptr)
    return false;
  const std::optional<Link> link = link_at(*node, path);
  if (link) move_aside(node, *link, false);
  return link.has_value();
}

// For a node without new bytes. Its change is dropped, but a rename moves the other host's version.
void RemoteConflicts::yield_to_other_host(const NodePtr& node, const Version& current) {
  const Unsettled changes = *node->unsettled;
  const std::string path = node->stored[0].path;
  std::vector<Link> links = node->links;
  std::erase_if(links,
                [&](const Link& link) { return node->stored_at(tree_.path_of(*node, link)); });
  const bool has_moved = !links.empty();
  const bool stays = node->stored[0].unloaded;
  if (const auto own = link_at(*node, path)) links.push_back(*own);
  foreign_.displace(node);
  overlay_.changed(node, Overlay::Change::kNames, changes.last_at);
  if (!current || !has_moved) {
    return conflicts_.report(
        path, "",
        concat("another host ", current ? "replaced" : "removed", " it first, so its ",
               has_moved ? "rename" : "change of attributes", " is dropped"));
  }
  const NodePtr successor =
      tree_.load(tree_.reader().describe(path, &current->version), *links[0].parent);
  successor->stored[0].unloaded = stays;
  for (const Link& link : links) tree_.link(successor, link);
  overlay_.carry(successor, changes);
}

Result<bool> RemoteConflicts::copy_stored_bytes(TreeLock& lock, const NodePtr& node,
                                                bool may_be_gone) {
  const std::vector<Extent> extents = node->file->content.slice();
  const Tick tick = overlay_.next_tick();
  bool is_partial = false;
  Content copy;
  XLFS_TRY(lock.unlocked([&]() -> Result<void> {
    for (const Extent& extent : extents) {
      if (extent.tick != kStoredTick) continue;
      Extent piece{.offset = extent.offset, .length = extent.length, .tick = tick};
      if (auto part = extent.is_hole() ? Result<PartPtr>(nullptr) : stage_extent(store_, extent)) {
        piece.part = part.take();
      } else if (may_be_gone && (is_superseded(part.error()) || part.is(ErrorCode::kCorrupt))) {
        is_partial = true;
      } else {
        return part.error();
      }
      copy.put(std::move(piece));
    }
    return {};
  }));
  if (node->file) node->file->content.adopt(copy, kStoredTick);
  return is_partial;
}

Result<void> RemoteConflicts::release_stored_key(TreeLock& lock, const NodePtr& node) {
  const StoredName base = node->stored[0];
  const Versions versions = XLFS_TRY(ask_server(lock, {base.path}));
  if (!versions.contains(base.path)) {
    return Error(ErrorCode::kAccessDenied, "the server refuses to give ", base.path);
  }
  Metadata fields = XLFS_TRY(
      lock.unlocked([&] { return store_.all_fields(bucket_of(base.path), key_of(base.path)); }));
  const bool was_gone = XLFS_TRY(check_base(lock, node, versions));
  journal_.end_record();
  if (was_gone || !node->is_live()) return {};
  if (!node->file) {
    node->file =
        std::make_unique<FileState>(FileState{.content = Content(versions.at(base.path)->parts)});
  }
  node->file->carried = std::move(fields);
  // The handle keeps the bytes in memory, though nothing has been written yet.
  ++node->file->handles;
  const Result<bool> copied = copy_stored_bytes(lock, node, false);
  if (copied && node->is_live()) {
    overlay_.changed(node, Overlay::Change::kBytes, node->unsettled->last_at);
    drop_stored(node);
    leave_behind(base, *node->unsettled);
    journal_.end_record();
  }
  --node->file->handles;
  overlay_.closed(*node);
  if (!copied) return copied.error();
  return {};
}

void RemoteConflicts::drop_stored(const NodePtr& node) {
  node->foreign_metadata_bytes = 0;
  set_stored(node, {});
  if (node->is_live()) journal_.add_content(*node);
}

void RemoteConflicts::drop_stored_name(const NodePtr& node, const std::string& path) {
  if (node->stored.size() == 1) return drop_stored(node);
  std::vector<StoredName> others = node->stored;
  std::erase_if(others, [&](const StoredName& name) { return name.path == path; });
  set_stored(node, std::move(others));
}

void RemoteConflicts::set_stored(const NodePtr& node, std::vector<StoredName> names) {
  tree_.drop_claims(*node);
  node->stored = std::move(names);
  tree_.make_claims(*node);
  overlay_.changed(node, Overlay::Change::kNames,
                   node->unsettled ? node->unsettled->last_at : clock_.now());
}

// Gives the node a conflict name beside the winning file, or further up if no such name fits there.
void RemoteConflicts::move_aside(const NodePtr& node, const Link& old, bool is_partial) {
  const std::string path = tree_.path_of(*node, old);
  Link link{.parent = old.parent};
  std::string_view stem = old.name;
  for (Timestamp now = clock_.now();; now += 1ns) {
    link.name = conflict_name(stem, now, is_partial);
    link.segment = segment_for(link.name, false);
    if (link.parent->directory->children.contains(link.name)) continue;
    if (backing_.check_fits(tree_.path_of(*node, link), link.name, node->attributes, 0)) {
      break;
    }
    if (!stem.empty()) {
      stem = shortened(stem);
    } else if (link.parent->links[0].parent->id != kTopNode) {
      link.parent = link.parent->links[0].parent;
      stem = old.name;
    } else {
      break;
    }
  }
  tree_.unlink(*node, *old.parent, old.name);
  tree_.link(node, link);
  // With another number, a file that is still stored under other names would lose those.
  if (!node->has_link_record || node->stored.empty())
    tree_.renumber(*node, inode_from_bits(random_u64()));
  overlay_.changed(node, Overlay::Change::kAttributes, node->unsettled->last_at);
  overlay_.mark_lasting(*node);
  foreign_.forget_entry(*old.parent, old.name);
  foreign_.forget_attributes(*node);
  const std::string copy_path = tree_.path_of(*node, link);
  conflicts_.report(
      path, copy_path,
      concat("another host changed it first; this host's copy is ", copy_path,
             is_partial ? ", with zeros in place of old bytes that the store no longer has" : ""));
}

}  // namespace xlfs
