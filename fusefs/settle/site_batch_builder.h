#pragma once

#include "fusefs/settle/batch_builder.h"

namespace xlfs {

// Builds a batch for a site's store, which takes it whole. It adds what the history and the peers
// need: checkpoints, the records of hard links, and where each renamed file went.
class SiteBatchBuilder final : public BatchBuilder {
 public:
  SiteBatchBuilder(const Backing& backing, const VolumeOptions& options)
      : BatchBuilder(backing, options, kMaxHeldBytes),
        peers_(options.peers),
        keeps_history_(options.history.has_value()) {}

  Result<void> add(FrozenNode& node) override;
  Batch finish() override;
  // Hands PeerView the checkpoints that the batch replaced but did not remove.
  void note_committed(const CommittedBatch& batch) override;

 private:
  bool means_absent(const Error& error, std::string_view) const override {
    return backing_.is_damage(error);
  }
  bool must_write_times(const FrozenNode&, const ObjectVersion&) const override { return false; }
  Result<bool> set_change(FrozenNode& node, PutVersion& put) override;
  Result<void> complete(const FrozenNode& node, const FrozenNode::Name& name,
                        const OpenVersion* base, PutVersion& put) override;

  Result<void> choose_counted_name(FrozenNode& node);
  void leave(const std::string& path, const Unsettled& changes);
  void drop_checkpoint(PutVersion& successor, const ObjectVersion& checkpoint);
  Result<void> add_link_record(const FrozenNode& node);
  void finish_link_records();

  PeerView* const peers_;
  const bool keeps_history_;
  // Of the node that is being added.
  std::string counted_name_;
  std::vector<RetiredCheckpoint> retired_;
  // By path: what each link record will hold, and the last change that it records.
  std::map<std::string, std::pair<LinkRecord, Unsettled>> link_records_;
};

}  // namespace xlfs
