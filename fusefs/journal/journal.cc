#include "fusefs/journal/journal.h"

#include <algorithm>

#include "fusefs/journal/kept_node.h"
#include "fusefs/journal/replay.h"
#include "fusefs/kept/call_effect.h"

namespace xlfs {
namespace {

using Source = ExtentEntry::Source;

constexpr uint64_t kMaxUnpublishedBytes = 4 * kMiB;

NodeEntry describe(const Node& node) {
  NodeEntry entry{.id = node.id,
                  .inode = node.inode,
                  .has_link_record = node.has_link_record,
                  .attributes = node.attributes,
                  .size_bytes = node.size_bytes,
                  .stored = node.stored};
  for (const Link& link : node.links) {
    entry.links.push_back({link.parent->id, link.name, link.segment});
  }
  if (node.unsettled) {
    entry.unsettled = true;
    entry.modified = node.unsettled->modified != 0;
    entry.changed_at = node.unsettled->last_at;
    entry.parent_version = node.unsettled->parent_version;
  }
  return entry;
}

}  // namespace

Journal::Journal(const Backing& backing, std::unique_ptr<RecordLog> log, KeptMemory& memory)
    : backing_(backing), log_(std::move(log)), memory_(memory), last_(log_->last()) {}

Journal::~Journal() {
  if (holds_parts() || !later_.empty() || !orphans_.files().empty())
    backing_.store().preserve_staged_parts();
}

void Journal::add_node(Node& node) {
  node.journal_epoch = epoch_;
  for (std::vector<const Node*> pending{&node}; !pending.empty();) {
    const Node& next = *pending.back();
    pending.pop_back();
    add(describe(next));
    add_etag(next);
    if (next.file && !next.file->carried.empty()) add(CarriedEntry{next.id, next.file->carried});
    for (const Link& link : next.links) {
      if (link.parent->id == kTopNode || link.parent->journal_epoch == epoch_) continue;
      link.parent->journal_epoch = epoch_;
      pending.push_back(link.parent.get());
    }
  }
}

void Journal::add_link(Node& node) {
  const Link& link = node.links.back();
  if (node.journal_epoch != epoch_ || link.parent->journal_epoch != epoch_) return add_node(node);
  add(LinkEntry{node.id, {link.parent->id, link.name, link.segment}, node.unsettled->last_at});
}

void Journal::add_etag(const Node& node) {
  if (node.is_directory() || node.stored.empty() || node.stored[0].etag.empty()) return;
  add(EtagEntry{node.id, node.stored[0].etag});
}

void Journal::add_content(const Node& node) {
  if (node.file && node.is_live()) {
    add_extents(node.id, node.file->content.slice());
  } else if (node.size_bytes > 0) {
    add(ExtentEntry{.id = node.id, .length = node.size_bytes, .source = Source::kStoredVersion});
  }
}

void Journal::add_write(const Node& node, ByteRange range) {
  add(WriteEntry{node.id, node.size_bytes, node.unsettled->last_at});
  add_extents(node.id, node.file->content.slice(range.first, range.last));
}

void Journal::add_write_later(const NodePtr& node, ByteRange range) {
  ByteRange& pending = later_.try_emplace(node, range).first->second;
  pending = {std::min(pending.first, range.first), std::max(pending.last, range.last)};
  streamed_.add(*node, range);
}

void Journal::add_extents(NodeId id, const std::vector<Extent>& extents) {
  for (size_t i = 0; i < extents.size(); ++i) {
    const Extent& extent = extents[i];
    ExtentEntry entry{.id = id, .offset = extent.offset, .length = extent.length};
    std::string payload;
    if (extent.tick == kStoredTick) {
      entry.source = Source::kStoredVersion;
      while (i + 1 < extents.size() && extents[i + 1].tick == kStoredTick) {
        entry.length += extents[++i].length;
      }
    } else if (extent.buffer && backing_.can_encrypt()) {
      // The bytes are encrypted in any bucket, since it may begin to encrypt before they settle.
      entry.source = Source::kEncryptedBytes;
      entry.payload = payload = backing_.keys()->encrypt_record(extent.buffered()).take();
    } else if (extent.buffer) {
      entry.source = Source::kBytes;
      entry.payload = extent.buffered();
    } else if (!extent.is_hole()) {
      payload = extent.part->reference();
      invariant(!payload.empty(), "a file's new bytes are in a part that is not staged");
      entry.source = Source::kStagedPart;
      entry.payload = payload;
      entry.part_offset = extent.source_offset;
      if (!dynamic_cast<const AbsentPart*>(extent.part.get())) {
        parts_.push_back({last_ + 1, extent.part});
      }
    }
    add(entry);
  }
}

void Journal::add(const JournalEntry& entry) {
  // Replay forgets a node that has settled, unless it knows of a later write by then.
  if (std::holds_alternative<SettledEntry>(entry)) add_later_writes();
  append_entry(record_, entry);
}

void Journal::add_later_writes() {
  // No record may follow a write that the journal lacks, or a crash could keep that record without
  // the write. The node is described again because later entries may have changed its times.
  for (const auto& [node, range] : std::exchange(later_, {})) {
    if (!node->unsettled || !node->is_live() || !node->file) continue;
    add_write(*node, range);
    add_node(*node);
  }
}

Sequence Journal::end_record() {
  for (const NodePtr& node : std::exchange(to_keep_, {})) keep(*node);
  add_later_writes();
  if (record_.str().empty()) return last_;
  const std::string record = std::exchange(record_, Encoder()).take();
  epoch_bytes_ += record.size();
  unpublished_bytes_ += record.size();
  append(record, true);
  streamed_.drop_all();
  for (const NodeId id : std::exchange(named_, {})) orphans_.drop(id);
  return last_;
}

void Journal::end_record_of_call() {
  CallEffect::note_record(last_ + 1);
  end_record();
}

void Journal::append(std::string_view record, bool ends_writes) {
  unpublished_.push_back(memory_.keep(Kept::kRecord, record, {last_ + 1, ends_writes ? 1U : 0U}));
  memory_.last_record() = last_ = log_->append(record);
}

void Journal::note_published(Sequence last) {
  while (!unpublished_.empty() && unpublished_.front().word(kSequenceWord) <= last)
    unpublished_.pop_front();
}

void Journal::keep(Node& node) {
  keep_node(memory_, node);
}

void Journal::note_changing(const Node& node) const {
  if (node.kept && node.kept.word(KeptNode::kChangedIn) == 0)
    node.kept.word(KeptNode::kChangedIn) = last_ + 1;
}

void Journal::note_staged(const Node& node) {
  streamed_.restate(node);
  orphans_.restate(node);
}

Result<void> Journal::publish(TreeLock& lock) {
  const Sequence last = end_record();
  unpublished_bytes_ = 0;
  Result<void> result = lock.unlocked_briefly([&] { return log_->publish(last); });
  failing_ = !result;
  if (result) note_published(last);
  return result;
}

Result<void> Journal::keep_up(TreeLock& lock) {
  return unpublished_bytes_ < kMaxUnpublishedBytes ? Result<void>() : publish(lock);
}

Result<void> Journal::flush(TreeLock& lock) {
  const Sequence covered = end_record();
  if (covered <= flushed_ && !failing_) return {};
  unpublished_bytes_ = 0;
  Result<void> result = flush_parts(lock);
  // This includes the PartsFlushedEntry, even if another caller has added it.
  const Sequence last = last_;
  if (result) result = lock.unlocked([&] { return log_->sync(last); });
  failing_ = !result;
  if (result) flushed_ = std::max(flushed_, covered);
  if (result) note_published(last);
  return result;
}

Result<void> Journal::flush_parts(TreeLock& lock) {
  const Sequence covered = last_;
  std::vector<PartPtr> parts;
  for (auto it = parts_.rbegin(); it != parts_.rend() && it->record > parts_flushed_; ++it) {
    parts.push_back(it->part);
  }
  if (parts.empty()) return {};
  XLFS_TRY(lock.unlocked([&] { return backing_.store().flush_parts(parts); }));
  parts_flushed_ = std::max(parts_flushed_, covered);
  // This bypasses end_record(), which could name parts that this flush did not cover.
  Encoder record;
  append_entry(record, PartsFlushedEntry{covered});
  append(record.str(), false);
  return {};
}

// Replay dates a node's first change by its earliest entry, so an extra entry carries that time.
void Journal::add_node_with_blur(Node& node) {
  if (const auto& blur = node.unsettled->blur; blur && blur->from < node.unsettled->last_at) {
    NodeEntry first = describe(node);
    first.changed_at = blur->from;
    add(first);
  }
  add_node(node);
}

Result<void> Journal::compact(TreeLock& lock, const std::vector<NodePtr>& unsettled) {
  const Sequence first = end_record() + 1;
  ++epoch_;
  // Replaying the new records over the old ones changes nothing, so a crash half-way is harmless.
  for (const NodePtr& node : unsettled) {
    add_node_with_blur(*node);
    add_content(*node);
    end_record();
  }
  const uint64_t bytes = epoch_bytes_;
  XLFS_TRY(flush(lock));
  XLFS_TRY(lock.unlocked([&] { return log_->trim(first); }));
  while (!parts_.empty() && parts_.front().record < first) parts_.pop_front();
  epoch_bytes_ -= bytes;
  return {};
}

}  // namespace xlfs
