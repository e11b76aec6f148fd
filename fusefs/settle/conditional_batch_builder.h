#pragma once

#include "fusefs/settle/batch_builder.h"

namespace xlfs {

// Builds a batch for a shared store. Each operation has the condition that its key is as the mount
// last saw it, and each version carries the batch's token. Where the store may take any part of a
// batch, each node gets one operation, and the old key of a file that has moved is left for later.
class ConditionalBatchBuilder final : public BatchBuilder {
 public:
  ConditionalBatchBuilder(const Backing& backing, const VolumeOptions& options, uint64_t token)
      : BatchBuilder(backing, options, UINT64_MAX), token_(token) {}

  Result<void> add(FrozenNode& node) override;
  Batch finish() override;

 private:
  bool means_absent(const Error& error, std::string_view path) const override;
  bool must_write_times(const FrozenNode& node, const ObjectVersion& base) const override;
  Result<bool> set_change(FrozenNode& node, PutVersion& put) override;
  Result<void> complete(const FrozenNode& node, const FrozenNode::Name& name,
                        const OpenVersion* base, PutVersion& put) override;

  const uint64_t token_;
  const bool is_atomic_ = backing_.traits().commits_atomically;
};

}  // namespace xlfs
