#include "fusefs/journal/recovery.h"

#include <algorithm>

#include "fusefs/journal/replay.h"
#include "fusefs/kept/call_effect.h"
#include "fusefs/mapping/store_path.h"

namespace xlfs {
namespace {

Error undecryptable(std::string_view reason) {
  return Error(ErrorCode::kUnsupported,
               "the journal holds changes that are not stored yet, and is kept as it is: ", reason);
}

Blur times_of(const Replay::State& state) {
  const Timestamp last = state.node.changed_at;
  return {std::min(state.first_at.value_or(last), last), last};
}

// Builds nodes from the states that replay left.
class Rebuilder {
 public:
  Rebuilder(ObjectStore& store, Tree& tree, Overlay& overlay, Journal& journal,
            const Replay& replay, const Logger& logger)
      : store_(store),
        tree_(tree),
        overlay_(overlay),
        journal_(journal),
        replay_(replay),
        logger_(logger) {}

  Result<NodePtr> build(NodeId id) {
    if (NodePtr built = tree_.node(id)) return built;
    const auto found = replay_.states().find(id);
    if (found == replay_.states().end()) return broken("a directory that it never described");
    const Replay::State& state = found->second;
    const NodeEntry& entry = state.node;
    NodePtr node = tree_.make(entry.inode, entry.attributes, id);
    node->size_bytes = node->data_bytes = entry.size_bytes;
    node->stored = entry.stored;
    node->has_link_record = entry.has_link_record;
    for (const NodeEntry::Name& name : entry.links) {
      NodePtr parent = XLFS_TRY(build(name.parent));
      if (!parent->is_directory() || !parent->is_live() ||
          parent->directory->children.contains(name.name)) {
        return broken(concat("the name ", name.name, " where it cannot be"));
      }
      tree_.link(node, {std::move(parent), name.name, name.segment});
    }
    if (state.changed != 0) XLFS_TRY(restore(node, state));
    return node;
  }

  bool lost_parts() const { return lost_parts_; }

  // Opens the staged parts that replayed content names.
  Result<Content> with_parts(const Content& replayed, bool are_flushed) {
    Content content;
    for (Extent& extent : replayed.slice()) {
      if (extent.tick != kStoredTick) extent.tick = overlay_.tick();
      if (extent.part)
        extent.part = XLFS_TRY(recover(dynamic_cast<const AbsentPart&>(*extent.part), are_flushed));
      content.put(std::move(extent));
    }
    return content;
  }

 private:
  static Error broken(std::string_view what) {
    return Error(ErrorCode::kCorrupt, "the journal names ", what,
                 "; keep the drives as they are and report this fault");
  }

  Result<void> restore(const NodePtr& node, const Replay::State& state) {
    using Change = Overlay::Change;
    Change change = state.modified != 0 ? Change::kAttributes : Change::kNames;
    const bool has_new_bytes = state.modified != 0 || node->stored.empty();
    if (!node->is_directory() && node->is_live() && has_new_bytes &&
        XLFS_TRY(load_bytes(*node, state))) {
      change = Change::kBytes;
    }
    overlay_.restore(node, change, times_of(state));
    node->unsettled->parent_version = state.node.parent_version;
    Overlay::release_bytes(*node);
    return {};
  }

  // Rebuilds a file's content. Gives false if the bytes are just the stored version's.
  Result<bool> load_bytes(Node& node, const Replay::State& state) {
    node.file = std::make_unique<FileState>();
    node.file->carried = state.carried;
    const std::optional<Content> opened = XLFS_TRY(open_stored(node));
    const Content stored = opened.value_or(Content());
    node.file->stored_bytes = stored.size();
    const Content changes = XLFS_TRY(with_parts(state.content, true));
    node.file->content = laid_over(changes, stored);
    node.data_bytes = node.file->content.data_bytes();
    return node.stored.empty() ||
           (stored.size() != node.size_bytes && (opened || tree_.traits().reports_changes)) ||
           std::ranges::any_of(changes.slice(),
                               [](const Extent& extent) { return extent.tick != kStoredTick; });
  }

  // Gives nothing if the stored version is lost, or another host has replaced it.
  Result<std::optional<Content>> open_stored(const Node& node) {
    if (node.stored.empty()) return std::nullopt;
    const std::string& path = node.stored[0].path;
    const auto opened = store_.open(bucket_of(path), key_of(path));
    if (opened) {
      const ObjectVersion& version = (*opened)->version;
      if (!node.stored[0].may_be(tree_.reader().place_of(path, version))) return std::nullopt;
      node.file->stored_is_encrypted = is_encrypted(version);
      return Content((*opened)->parts);
    }
    if (!tree_.traits().reports_changes) {
      if (is_superseded(opened.error())) return std::nullopt;
      return opened.error();
    }
    logger_.error("cannot open ", path, ", which has unsettled changes: ", opened.error().message);
    return std::nullopt;
  }

  Result<PartPtr> recover(const AbsentPart& named, bool is_flushed) {
    const std::string reference = named.reference();
    if (reference.empty()) return undecryptable(named.reason());
    PartPtr& part = parts_[reference];
    if (part) return part;
    auto recovered = store_.recover_part(reference, is_flushed);
    if (recovered.is(ErrorCode::kUnsupported)) return undecryptable(recovered.error().message);
    if (recovered) {
      part = recovered.take();
      journal_.hold(part);
    } else {
      logger_.error("cannot open unsettled data: ", recovered.error().message);
      part = std::make_shared<AbsentPart>(reference, recovered.error().message);
      lost_parts_ = true;
    }
    return part;
  }

  ObjectStore& store_;
  Tree& tree_;
  Overlay& overlay_;
  Journal& journal_;
  const Replay& replay_;
  const Logger& logger_;
  std::map<std::string, PartPtr> parts_;
  bool lost_parts_ = false;
};

Result<std::unordered_map<NodeId, Replay::State>> recover_orphans(KeptMemory& memory,
                                                                  Overlay& overlay,
                                                                  Rebuilder& rebuilder) {
  Replay replay(overlay.buffer_meter(), {});
  std::map<NodeId, bool> may_be_named;
  for (const KeptBlock& block : memory.inherited(Kept::kOrphanBytes)) {
    KeptBytes::Piece piece = XLFS_TRY(KeptBytes::read(block));
    if (!may_be_named.contains(piece.id)) replay.apply_entry(1, NodeEntry{.id = piece.id});
    may_be_named[piece.id] |= piece.may_be_named;
    for (JournalEntry& entry : piece.entries) replay.apply_entry(1, std::move(entry));
  }
  auto orphans = replay.states();
  // Parts that nothing will ever flush need not be read and checked.
  for (auto& [id, state] : orphans)
    state.content = XLFS_TRY(rebuilder.with_parts(state.content, !may_be_named[id]));
  return orphans;
}

// One record with the writes that were put off when the last serving process ended, or "".
Result<std::string> record_of_streamed(const Backing& backing, KeptMemory& memory) {
  uint64_t ended_at = 0;
  for (const KeptBlock& record : memory.inherited(Kept::kRecord)) {
    if (record.word(kEndsWritesWord) != 0) ended_at = record.serial();
  }
  Encoder record;
  for (const KeptBlock& block : memory.inherited(Kept::kStreamedBytes)) {
    if (block.serial() < ended_at) continue;
    for (JournalEntry& entry : XLFS_TRY(KeptBytes::read(block)).entries) {
      std::string sealed;
      auto* const extent = std::get_if<ExtentEntry>(&entry);
      if (extent != nullptr && extent->source == ExtentEntry::Source::kBytes &&
          backing.can_encrypt()) {
        extent->source = ExtentEntry::Source::kEncryptedBytes;
        extent->payload = sealed = XLFS_TRY(backing.keys()->encrypt_record(extent->payload));
      }
      append_entry(record, entry);
    }
  }
  return record.take();
}

}  // namespace

Result<void> check_nothing_lost(const RecordLog& log, const KeptMemory& memory) {
  if (log.last() >= memory.last_record()) return {};
  return Error(ErrorCode::kCorrupt,
               "the journal has lost changes that programs were told had succeeded; check the "
               "drives, and mount again");
}

Result<void> publish_kept_records(const Backing& backing, RecordLog& log, KeptMemory& memory) {
  std::vector<KeptBlock>& records = memory.inherited(Kept::kRecord);
  for (const KeptBlock& record : records) {
    if (record.word(kSequenceWord) == log.last() + 1) log.append(record.bytes());
  }
  XLFS_TRY(check_nothing_lost(log, memory));
  CallEffect::forget_beyond(log.last(), memory);
  if (const std::string record = XLFS_TRY(record_of_streamed(backing, memory)); !record.empty()) {
    records.push_back(memory.keep(Kept::kRecord, record, {log.last() + 1, 1}));
    log.append(record);
  }
  memory.last_record() = log.last();
  return log.publish(log.last());
}

Content laid_over(const Content& content, const Content& stored) {
  Content whole;
  for (Extent& extent : content.slice()) {
    if (extent.tick != kStoredTick) {
      whole.put(std::move(extent));
      continue;
    }
    for (Extent& piece : stored.slice(extent.offset, extent.end())) whole.put(piece);
    if (whole.size() >= extent.end()) continue;
    Extent rest = extent.clipped(whole.size(), extent.end());
    rest.part = std::make_shared<AbsentPart>("", "the version under these changes is lost");
    whole.put(std::move(rest));
  }
  return whole;
}

Result<std::vector<PartPtr>> drop_unbacked_records(const Backing& backing, RecordLog& log,
                                                   const Logger& logger) {
  // The parts named up to the last committed batch were flushed, and may since have been freed.
  ObjectStore& store = backing.store();
  const Sequence mark = backing.journal_mark();
  std::vector<std::pair<Sequence, std::string>> unflushed;
  XLFS_TRY(log.read(1, [&](Sequence sequence, std::string_view record) -> Result<void> {
    for (const JournalEntry& entry : XLFS_TRY(parse_record(record))) {
      if (const auto* flushed = std::get_if<PartsFlushedEntry>(&entry)) {
        std::erase_if(unflushed, [&](const auto& part) { return part.first <= flushed->last; });
      }
      const auto* extent = std::get_if<ExtentEntry>(&entry);
      if (extent != nullptr && extent->source == ExtentEntry::Source::kStagedPart &&
          sequence > mark) {
        unflushed.emplace_back(sequence, extent->payload);
      }
    }
    return {};
  }));

  std::vector<PartPtr> verified;
  std::set<std::string_view> seen;
  for (const auto& [sequence, reference] : unflushed) {
    if (!seen.insert(reference).second) continue;
    auto part = store.recover_part(reference, false);
    if (part.is(ErrorCode::kCorrupt, ErrorCode::kNotFound)) {
      logger.warn("the last changes before the crash had not reached the drives; undoing them");
      XLFS_TRY(log.discard_after(sequence - 1));
      break;
    }
    if (part.is(ErrorCode::kUnsupported)) return undecryptable(part.error().message);
    verified.push_back(XLFS_TRY(part));
  }
  if (!verified.empty()) XLFS_TRY(store.flush_parts(verified));
  return verified;
}

Result<Recovered> recover_overlay(const Backing& backing, RecordLog& log, Tree& tree,
                                  Overlay& overlay, Journal& journal, const Logger& logger) {
  auto replaying = std::make_unique<Replay>(
      overlay.buffer_meter(), [&backing](std::string_view bytes) -> Result<std::string> {
        if (backing.keys() != nullptr) return backing.keys()->decrypt_record(bytes);
        return Error(ErrorCode::kUnsupported, "a mount of a remote store has no master key");
      });
  Replay& replay = *replaying;
  const bool is_takeover = journal.memory().is_inherited();
  if (is_takeover) replay.remember_settled();
  XLFS_TRY(log.read(1, [&](Sequence sequence, std::string_view record) {
    if (is_takeover) journal.count(record);
    return replay.apply(sequence, record);
  }));
  std::optional<Attempt> attempt = replay.undecided_attempt();
  const uint64_t mark = backing.journal_mark();
  if (!attempt && replay.conclude(mark)) {
    journal.add(SettledEntry{mark});
    journal.end_record();
  }

  std::vector<std::pair<Sequence, NodeId>> unsettled;
  for (const auto& [id, state] : replay.states()) {
    const bool exists = !state.node.links.empty() || !state.node.stored.empty();
    if (state.changed != 0 && exists) unsettled.emplace_back(state.changed, id);
    if (state.changed != 0 && !exists) overlay.note_vanished(times_of(state));
  }
  std::ranges::sort(unsettled);
  Rebuilder rebuilder(backing.store(), tree, overlay, journal, replay, logger);
  for (const auto& [sequence, id] : unsettled) XLFS_TRY(rebuilder.build(id));
  auto orphans = XLFS_TRY(recover_orphans(journal.memory(), overlay, rebuilder));
  // A part that would not open is kept, since bringing a drive back may yet save it.
  if (!rebuilder.lost_parts()) backing.store().discard_unrecovered_parts();
  if (!unsettled.empty() && !is_takeover) {
    logger.info("recovered ", unsettled.size(), " unsettled files from the journal");
  }
  return Recovered{std::move(attempt), std::move(replaying), std::move(orphans)};
}

}  // namespace xlfs
