#include "fusefs/journal/replay.h"

namespace xlfs {

namespace {

void note_time(Replay::State& state, Timestamp changed_at) {
  for (std::optional<Timestamp>* first : {&state.first_at, &state.first_since_batch})
    *first = std::min(first->value_or(changed_at), changed_at);
}

}  // namespace

Result<void> Replay::apply(Sequence sequence, std::string_view record) {
  for (JournalEntry& entry : XLFS_TRY(parse_record(record))) {
    apply_entry(sequence, std::move(entry));
  }
  return {};
}

void Replay::apply(Sequence sequence, NodeEntry& entry) {
  State& state = states_[entry.id];
  if (entry.unsettled) note_time(state, entry.changed_at);
  state.changed = entry.unsettled ? sequence : 0;
  state.modified = entry.modified ? sequence : 0;
  state.content.resize(entry.size_bytes, sequence);
  state.described = sequence;
  state.node = std::move(entry);
}

void Replay::apply(Sequence sequence, ExtentEntry& entry) {
  const auto state = states_.find(entry.id);
  if (state == states_.end()) return;
  Extent extent{.offset = entry.offset, .length = entry.length, .tick = sequence};
  switch (entry.source) {
    case ExtentEntry::Source::kStoredVersion:
      extent.tick = kStoredTick;
      break;
    case ExtentEntry::Source::kZeros:
      break;
    case ExtentEntry::Source::kBytes:
      extent.buffer = std::make_shared<Buffer>(std::string(entry.payload), buffer_meter_);
      break;
    case ExtentEntry::Source::kEncryptedBytes:
      if (auto bytes = decrypt_(entry.payload); bytes && bytes->size() == entry.length) {
        extent.buffer = std::make_shared<Buffer>(bytes.take(), buffer_meter_);
      } else {
        extent.part =
            std::make_shared<AbsentPart>("", bytes ? "it is malformed" : bytes.error().message);
      }
      break;
    case ExtentEntry::Source::kStagedPart: {
      std::weak_ptr<const Part>& known = parts_[std::string(entry.payload)];
      extent.part = known.lock();
      if (!extent.part)
        known = extent.part = std::make_shared<AbsentPart>(std::string(entry.payload));
      extent.source_offset = entry.part_offset;
      break;
    }
  }
  state->second.content.put(std::move(extent));
}

void Replay::apply(Sequence sequence, WriteEntry& entry) {
  const auto found = states_.find(entry.id);
  if (found == states_.end()) return;
  State& state = found->second;
  note_time(state, entry.changed_at);
  state.changed = state.modified = state.described = sequence;
  state.content.resize(entry.size_bytes, sequence);
  state.node.size_bytes = entry.size_bytes;
  state.node.changed_at = entry.changed_at;
  state.node.attributes.mtime = state.node.attributes.ctime = FileTime::of(entry.changed_at);
}

void Replay::apply(Sequence sequence, LinkEntry& entry) {
  const auto found = states_.find(entry.id);
  if (found == states_.end()) return;
  State& state = found->second;
  note_time(state, entry.changed_at);
  state.changed = state.described = sequence;
  state.node.links.push_back(std::move(entry.name));
  state.node.changed_at = entry.changed_at;
  state.node.attributes.ctime = FileTime::of(entry.changed_at);
}

void Replay::apply(Sequence sequence, SettlingEntry& entry) {
  for (const SettlingEntry::Placement& placement : entry.placements) {
    if (const auto found = states_.find(placement.id); found != states_.end())
      found->second.first_since_batch.reset();
  }
  settling_ = std::move(entry);
  settling_at_ = sequence;
}

void Replay::apply(Sequence, EtagEntry& entry) {
  const auto found = states_.find(entry.id);
  if (found == states_.end()) return;
  for (StoredName& name : found->second.node.stored) name.etag = entry.etag;
}

void Replay::apply(Sequence, CarriedEntry& entry) {
  const auto found = states_.find(entry.id);
  if (found != states_.end()) found->second.carried = std::move(entry.fields);
}

const NodeEntry* Replay::described_since(NodeId id, Sequence first) const {
  if (const auto found = states_.find(id); found != states_.end())
    return found->second.described >= first ? &found->second.node : nullptr;
  const auto found = settled_->find(id);
  return found != settled_->end() && found->second.first >= first ? &found->second.second : nullptr;
}

std::optional<Attempt> Replay::undecided_attempt() const {
  if (!settling_ || token_ == 0) return std::nullopt;
  return Attempt{token_, settling_->placements};
}

bool Replay::conclude(uint64_t committed_mark) {
  const std::optional<SettlingEntry> batch = std::exchange(settling_, std::nullopt);
  if (!batch || settling_at_ != committed_mark) return false;
  for (const SettlingEntry::Placement& placement : batch->placements) {
    const auto found = states_.find(placement.id);
    if (found == states_.end()) continue;
    State& state = found->second;
    NodeEntry& node = state.node;
    state.first_at = state.first_since_batch;
    if (state.changed <= settling_at_) state.changed = 0;
    if (state.modified <= settling_at_) state.modified = 0;
    node.stored = stored_after(node.stored, placement.paths);
    node.has_link_record = !node.stored.empty() && (node.has_link_record || node.stored.size() > 1);
    node.parent_version.reset();
    // A settled directory stays, since later records may name it as a parent.
    if (state.changed == 0 && !S_ISDIR(node.attributes.mode)) {
      if (settled_) (*settled_)[placement.id] = {state.described, std::move(node)};
      states_.erase(found);
      continue;
    }
    Content stored;
    stored.resize(state.content.size(), kStoredTick);
    state.content.adopt(stored, settling_at_);
  }
  return true;
}

}  // namespace xlfs
