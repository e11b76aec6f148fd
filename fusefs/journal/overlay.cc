#include "fusefs/journal/overlay.h"

#include <algorithm>

namespace xlfs {
namespace {

constexpr size_t kMaxVanished = 4096;

void widen(std::optional<Blur>& blur, Blur more) {
  blur = blur ? Blur{std::min(blur->from, more.from), std::max(blur->until, more.until)} : more;
}

bool is_gone(const Node& node) {
  return !node.is_live() && node.stored.empty() && !(node.unsettled && node.unsettled->in_batch);
}

}  // namespace

bool Overlay::mark(const NodePtr& node, Change change, Timestamp now) {
  const Tick tick = next_tick();
  const SteadyTime touched = steady_now();
  const bool was_settled = !node->unsettled;
  if (was_settled) {
    node->unsettled =
        std::make_unique<Unsettled>(Unsettled{.first = tick, .first_at = now, .began = touched});
    nodes_.emplace(node.get(), node);
    tree_.make_claims(*node);
    journal_.note_changing(*node);
  }
  Unsettled& unsettled = *node->unsettled;
  unsettled.last = tick;
  unsettled.last_at = now;
  unsettled.touched = touched;
  if (change != Change::kTimes) widen(unsettled.blur, {now, now});
  if (change != Change::kNames) unsettled.modified = tick;
  if (change == Change::kBytes) unsettled.written = tick;
  return was_settled;
}

void Overlay::changed(const NodePtr& node, Change change, Timestamp now) {
  if (!node->is_live() && node->file) {
    release_bytes(*node);
    if (node->file && !node->file->orphan)
      orphan(*node, {node->stored.empty() ? StoredName() : node->stored[0]});
  } else if (node->file && std::exchange(node->file->orphan, std::nullopt)) {
    journal_.note_named(node->id);
  }
  if (is_gone(*node) && !node->unsettled) return keep(*node);
  const bool was_settled = mark(node, change, now);
  journal_.add_node(*node);
  if (was_settled) journal_.add_content(*node);
  if (!node->is_live()) set_growth(*node, node->unsettled->growing_bucket, 0);
  if (!is_gone(*node)) return;
  note_vanished(node->unsettled->blur.value_or(Blur{now, now}));
  forget(*node);
}

void Overlay::linked(const NodePtr& node, Timestamp now) {
  if (node->unsettled) {
    mark(node, Change::kNames, now);
    journal_.add_link(*node);
  } else {
    changed(node, Change::kNames, now);
  }
  node->unsettled->is_lasting = true;
}

void Overlay::written(const NodePtr& node, ByteRange range, Timestamp now, bool streaming) {
  node->size_bytes = node->file->content.size();
  node->data_bytes = node->file->content.data_bytes();
  node->attributes.mtime = node->attributes.ctime = FileTime::of(now);
  // A file without a name cannot be opened after a new mount, so its writes are not journalled.
  if (!node->is_live()) return journal_.orphans().add(*node, range);
  if (!streaming || !node->unsettled) {
    if (mark(node, Change::kBytes, now)) {
      journal_.add_node(*node);
      journal_.add_content(*node);
    } else {
      journal_.add_write(*node, range);
    }
    journal_.end_record();
    charge_rewrite(*node, range);
  } else {
    mark(node, Change::kBytes, now);
    journal_.add_write_later(node, range);
  }
}

void Overlay::mark_lasting(Node& node) {
  if (node.unsettled && !std::exchange(node.unsettled->is_lasting, true)) next_tick();
}

void Overlay::carry(const NodePtr& node, const Unsettled& directory) {
  const bool was_settled = !node->unsettled;
  const Timestamp last_at = was_settled ? directory.last_at : node->unsettled->last_at;
  changed(node, Change::kNames, std::max(last_at, directory.last_at));
  Unsettled& unsettled = *node->unsettled;
  unsettled.first = std::min(unsettled.first, directory.first);
  unsettled.first_at = std::min(unsettled.first_at, directory.first_at);
  if (directory.blur) {
    const bool begins_earlier = directory.blur->from < unsettled.blur->from;
    widen(unsettled.blur, *directory.blur);
    if (begins_earlier) journal_.add_node_with_blur(*node);
  }
  if (was_settled) unsettled.touched = SteadyTime();
}

void Overlay::restore(const NodePtr& node, Change change, Blur changed) {
  mark(node, change, changed.from);
  mark(node, change, changed.until);
  node->unsettled->is_lasting = true;
}

void Overlay::settled(const NodePtr& node, const std::vector<std::string>& paths, Tick tick,
                      Timestamp at) {
  node->stored = stored_after(node->stored, paths);
  node->has_link_record = !paths.empty() && (node->has_link_record || paths.size() > 1);
  Unsettled& unsettled = *node->unsettled;
  unsettled.in_batch = false;
  unpark(unsettled);
  if (node->kept) journal_.keep_later(node);
  if (unsettled.last <= tick || is_gone(*node)) {
    forget(*node);
    return;
  }
  unsettled.first = tick + 1;
  unsettled.first_at = at;
  if (unsettled.modified <= tick) unsettled.modified = 0;
  unsettled.has_new_access = unsettled.has_new_access && unsettled.modified != 0;
  if (unsettled.written <= tick) unsettled.written = 0;
  unsettled.failed.reset();
  unsettled.parent_version.reset();
  unsettled.moved_from.clear();
  unsettled.marker_in_doubt = false;
  set_growth(*node, unsettled.growing_bucket, 0);
  clear_rewrite(unsettled);
}

void Overlay::park(Node& node) {
  if (!std::exchange(node.unsettled->is_parked, true)) ++parked_count_;
}

void Overlay::unpark(Unsettled& unsettled) {
  if (std::exchange(unsettled.is_parked, false)) --parked_count_;
}

Gaps Overlay::parked_paths() const {
  if (parked_count_ == 0) return {};
  Gaps paths;
  for (const NodePtr& node :
       nodes([](const Node& one) { return one.is_parked() && !one.unsettled->in_batch; })) {
    std::set<std::string> own;
    for (std::string& path : tree_.paths_of(*node)) own.insert(std::move(path));
    for (const StoredName& name : node->stored) own.insert(name.path);
    for (const std::string& path : own) paths.push_back({path, node->unsettled->first_at});
  }
  return paths;
}

void Overlay::note_vanished(Blur life) {
  if (vanished_.size() < kMaxVanished) return vanished_.push_back(life);
  Blur& last = vanished_.back();
  last = {std::min(last.from, life.from), std::max(last.until, life.until)};
}

void Overlay::abandon(const NodePtr& node, const Unsettled& frozen) {
  node->unsettled->in_batch = false;
  if (frozen.blur) widen(node->unsettled->blur, *frozen.blur);
  if (!is_gone(*node)) return;
  if (node->unsettled->blur) note_vanished(*node->unsettled->blur);
  forget(*node);
}

void Overlay::orphan(Node& node, Orphan orphan) {
  FileState& file = *node.file;
  if (file.home.empty()) file.home = orphan.base.path.substr(0, orphan.base.path.rfind('/') + 1);
  file.orphan = std::move(orphan);
  journal_.orphans().add_whole(node);
  keep(node);
}

std::vector<NodePtr> Overlay::orphans() {
  std::vector<NodePtr> files;
  for (const NodeId id : journal_.orphans().files()) {
    if (NodePtr node = tree_.node(id); node && node->file && node->file->orphan)
      files.push_back(std::move(node));
  }
  return files;
}

void Overlay::closed(Node& node) {
  if (node.file->handles == 0 && node.file->orphan) journal_.orphans().drop(node.id);
  release_bytes(node);
}

void Overlay::release_bytes(Node& node) {
  if (!node.file || node.file->handles > 0) return;
  const bool needed =
      node.is_live() && node.unsettled &&
      (node.unsettled->written != 0 || node.stored.empty() || node.file->stored_is_checkpoint);
  if (!needed) node.file.reset();
}

std::vector<NodePtr> Overlay::nodes(const Filter& wanted) const {
  std::vector<std::tuple<Tick, Tick, const NodePtr*>> order;
  for (const auto& [address, node] : nodes_) {
    if (wanted && !wanted(*node)) continue;
    order.emplace_back(node->unsettled->first, node->unsettled->last, &node);
  }
  std::ranges::sort(order);
  std::vector<NodePtr> nodes;
  nodes.reserve(order.size());
  for (const auto& [first, last, node] : order) nodes.push_back(*node);
  return nodes;
}

bool Overlay::any(const Filter& matches) const {
  return std::ranges::any_of(nodes_, [&](const auto& entry) { return matches(*entry.first); });
}

std::vector<NodePtr> Overlay::files_with_buffers() {
  std::vector<NodePtr> files = nodes();
  for (NodePtr& node : orphans()) files.push_back(std::move(node));
  std::erase_if(files, [](const NodePtr& node) {
    return !node->file || node->file->content.buffered_bytes() == 0;
  });
  return files;
}

std::optional<Timestamp> Overlay::oldest_change() const {
  std::optional<Timestamp> oldest;
  for (const auto& [address, node] : nodes_) {
    const Timestamp first_at = node->unsettled->first_at;
    oldest = std::min(first_at, oldest.value_or(first_at));
  }
  return oldest;
}

void Overlay::set_growth(Node& node, const std::string& bucket, uint64_t bytes) {
  Unsettled& unsettled = *node.unsettled;
  if (bytes == unsettled.growth_bytes) return;
  unsettled.growing_bucket = bucket;
  if ((growth_[bucket] += bytes - std::exchange(unsettled.growth_bytes, bytes)) == 0) {
    growth_.erase(bucket);
  }
}

uint64_t Overlay::growth_besides(const Node& node, const std::string& bucket) const {
  const auto found = growth_.find(bucket);
  if (found == growth_.end()) return 0;
  return found->second - (node.unsettled ? node.unsettled->growth_bytes : 0);
}

// Without patches, a small write into a large file costs a whole part when it settles.
void Overlay::charge_rewrite(Node& node, ByteRange range) {
  Unsettled& unsettled = *node.unsettled;
  if (tree_.traits().stores_patches || node.size_bytes <= kSmallFileBytes ||
      range.first == range.last)
    return;
  for (const uint64_t offset : {range.first, range.last - 1}) {
    const ByteRange cell = grid_cell(offset);
    if (cell.first >= node.size_bytes || !unsettled.touched_parts.insert(cell.first).second)
      continue;
    const uint64_t bytes = std::min(cell.last, node.size_bytes) - cell.first;
    unsettled.rewrite_bytes += bytes;
    rewrite_bytes_ += bytes;
  }
}

void Overlay::clear_rewrite(Unsettled& unsettled) {
  rewrite_bytes_ -= std::exchange(unsettled.rewrite_bytes, 0);
  unsettled.touched_parts.clear();
}

void Overlay::forget(Node& node) {
  set_growth(node, node.unsettled->growing_bucket, 0);
  clear_rewrite(*node.unsettled);
  unpark(*node.unsettled);
  node.unsettled.reset();
  if (node.kept && !node.is_live()) journal_.keep_later(node.shared_from_this());
  release_bytes(node);
  nodes_.erase(&node);
}

}  // namespace xlfs
