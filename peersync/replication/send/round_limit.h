#pragma once

#include <algorithm>

#include "peersync/replication/send/link_context.h"

namespace xlfs {

// Says when a round is full. A round is the changes that the quick lane sends before it waits for
// all the answers, so each round leaves the link idle for a round trip. Small changes therefore go
// in rounds that keep every worker busy. But progress counts only at the end of a round, so a round
// of many bytes is kept short.
class RoundLimit {
 public:
  static constexpr size_t kChangesPerWorker = 512;
  static constexpr size_t kMostChanges = 16 * kChangesPerWorker;

  explicit RoundLimit(const LinkContext& link)
      : most_changes_(std::min(kChangesPerWorker * link.site.settings.workers, kMostChanges)) {
    if (const uint64_t each_second = link.client->bandwidth())
      most_bytes_ = std::min(most_bytes_, each_second);
  }

  size_t most_changes() const { return most_changes_; }
  void add(const Tally& changes) { taken_ += changes; }
  bool is_reached() const {
    return taken_.count >= (taken_.size_bytes < most_bytes_ ? most_changes_ : kChangesPerWorker);
  }

 private:
  size_t most_changes_;
  uint64_t most_bytes_ = 32 * kMiB;
  Tally taken_;
};

}  // namespace xlfs
