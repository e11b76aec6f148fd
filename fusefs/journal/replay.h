#pragma once

#include <atomic>
#include <unordered_map>

#include "fusefs/journal/journal_entry.h"

namespace xlfs {

// Stands in for a part that the journal names: while records are replayed, and for good if the real
// part turns out to be lost. Every read of it fails.
class AbsentPart final : public Part {
 public:
  explicit AbsentPart(std::string reference, std::string reason = "")
      : reference_(std::move(reference)), reason_(std::move(reason)), id_{Uuid::random()} {}

  // No extent covers it whole, so it is never offered to the store.
  uint64_t size_bytes() const override { return UINT64_MAX; }
  PartId id() const override { return id_; }
  Result<void> read(uint64_t, std::span<char>) const override {
    return Error(ErrorCode::kCorrupt, reason_);
  }
  std::string reference() const override { return reference_; }
  const std::string& reason() const { return reason_; }

 private:
  std::string reference_;
  std::string reason_;
  PartId id_;
};

// Folds journal records into the last state of each node. It may start at any record, provided
// that a whole compaction follows.
class Replay {
 public:
  struct State {
    NodeEntry node;
    // Ticks are sequence numbers here. An extent of the stored version has no source.
    Content content;
    // The last record that changed the node, and the last that changed more than its names. Both
    // are 0 once the node has settled.
    Sequence changed = 0;
    Sequence modified = 0;
    // The time of the node's first change, and of its first since the last batch that it was in.
    std::optional<Timestamp> first_at;
    std::optional<Timestamp> first_since_batch;
    Metadata carried;
    // The last record that told of the node.
    Sequence described = 0;
  };

  using Decrypt = std::function<Result<std::string>(std::string_view)>;

  // Bytes that cannot be decrypted become an AbsentPart with no reference, which says why. They
  // matter only if they turn out not to have settled.
  Replay(std::atomic<uint64_t>& buffer_meter, Decrypt decrypt)
      : buffer_meter_(buffer_meter), decrypt_(std::move(decrypt)) {}

  Result<void> apply(Sequence sequence, std::string_view record);
  // Decides the outcome of the last batch, if no record did. The batch counts as committed, and
  // this gives true, if `committed_mark` is its mark.
  bool conclude(uint64_t committed_mark);
  // The last batch to a shared store, if no record gives its outcome.
  std::optional<Attempt> undecided_attempt() const;

  const std::unordered_map<NodeId, State>& states() const { return states_; }

  // After this call, the last state of each file that settles is put aside rather than dropped.
  void remember_settled() { settled_.emplace(); }
  // The node as the records leave it, unless none from `first` on tells of it.
  const NodeEntry* described_since(NodeId id, Sequence first) const;
  void apply_entry(Sequence sequence, JournalEntry entry) {
    std::visit([&](auto& kind) { apply(sequence, kind); }, entry);
  }

 private:
  void apply(Sequence sequence, NodeEntry& entry);
  void apply(Sequence sequence, ExtentEntry& entry);
  void apply(Sequence sequence, WriteEntry& entry);
  void apply(Sequence sequence, LinkEntry& entry);
  void apply(Sequence sequence, SettlingEntry& entry);
  void apply(Sequence, SettledEntry& entry) { conclude(entry.mark); }
  void apply(Sequence, PartsFlushedEntry&) {}
  void apply(Sequence, EtagEntry& entry);
  void apply(Sequence, CarriedEntry& entry);
  void apply(Sequence, TokenEntry& entry) { token_ = entry.token; }

  std::atomic<uint64_t>& buffer_meter_;
  Decrypt decrypt_;
  std::unordered_map<NodeId, State> states_;
  std::optional<std::unordered_map<NodeId, std::pair<Sequence, NodeEntry>>> settled_;
  std::optional<SettlingEntry> settling_;
  Sequence settling_at_ = 0;
  uint64_t token_ = 0;
  // All extents of one part share one AbsentPart, so that Content merges them again.
  std::unordered_map<std::string, std::weak_ptr<const Part>> parts_;
};

}  // namespace xlfs
